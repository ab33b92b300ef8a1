"""The page of `embstore explore`, and its server. See docs/explore.md."""
