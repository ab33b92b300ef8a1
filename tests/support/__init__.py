"""Builders of test inputs, and the slow, obvious references that results are held to."""
