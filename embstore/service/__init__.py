"""`embstore serve`: the read-only HTTP service."""
