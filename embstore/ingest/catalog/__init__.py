"""Which corpus a path is, how it was read, and what a new reading of it changes in a store."""
