"""Whole utterances, whose labels are the corpus's own columns."""

import polars as pl

from embstore.tokens.annotations import Annotations
from embstore.tokens.found import Found

PART = "utterance"


def find_tokens(annotations: Annotations) -> Found:
    tokens = annotations.utterances.select(
        pl.col("utterance").alias("token"), pl.exclude("start", "end")
    )
    return Found(tokens, description="Tokens were whole utterances.")
