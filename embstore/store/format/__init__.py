"""What the stored bytes and keys mean. See docs/format.md."""
