"""Forced alignment of English, with and without the stops of final clusters. See docs/align.md."""
