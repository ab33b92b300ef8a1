"""A snapshot of a store, and the arrays that it gives."""
