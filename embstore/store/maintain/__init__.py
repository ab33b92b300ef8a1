"""Verifying and repairing a store, and removing from it."""
