"""Where a store's files are: in a folder, in a bucket or behind a server."""
