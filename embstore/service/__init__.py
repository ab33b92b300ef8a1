"""`embstore serve`: the read-only HTTP service, and its client."""
