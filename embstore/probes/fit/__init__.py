"""Showing a design's vectors to estimators, and collecting what they predict."""
