"""Staging shards, and committing them."""
