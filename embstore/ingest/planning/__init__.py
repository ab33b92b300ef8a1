"""What an ingest will encode, worked out without writing anything."""
