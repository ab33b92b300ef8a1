"""Coding a corpus from the tokens that a person has coded. See docs/coding.md."""
