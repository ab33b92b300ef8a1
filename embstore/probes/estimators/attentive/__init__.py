"""Probes that learn how to pool a window's layers and frames. See docs/descriptors.md."""
