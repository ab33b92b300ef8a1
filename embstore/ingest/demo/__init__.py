"""Synthetic speech with exact alignments, for the demo."""
