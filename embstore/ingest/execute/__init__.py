"""Carrying out a plan: decoding, encoding and staging, here or on a cluster."""
