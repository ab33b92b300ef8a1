"""Readers of annotation formats, each in one file."""
