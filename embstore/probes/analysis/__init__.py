"""Scores, intervals, comparisons and measures."""
