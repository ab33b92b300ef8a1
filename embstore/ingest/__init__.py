"""Corpus readers, audio, encoders, and the pipeline that fills a store."""
