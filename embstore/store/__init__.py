"""The format: write, commit, read and pool. Knows no phonology."""
