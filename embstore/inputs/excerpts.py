"""The stretch of a long recording in which a token is heard. It follows from its times alone."""

import polars as pl

CONTEXT_SECONDS = 2.0

_STEP_SECONDS = 2.0
"""Tokens that begin in one step share an excerpt, unless they run on past its slack."""
_SLACK_SECONDS = 0.5


def excerpt(times: list[str]) -> dict[str, pl.Expr]:
    """`utterance, first, last` for tokens with a `recording`. `last` may pass the audio's end."""
    step = (pl.min_horizontal(times) / _STEP_SECONDS).floor() * _STEP_SECONDS
    reach = (pl.max_horizontal(times) / _SLACK_SECONDS).ceil() * _SLACK_SECONDS
    first = (step - CONTEXT_SECONDS).clip(0)
    last = pl.max_horizontal(step + _STEP_SECONDS + _SLACK_SECONDS, reach) + CONTEXT_SECONDS
    edges = (
        (edge * 1000).cast(pl.Int64, strict=False).cast(pl.String).str.zfill(7)
        for edge in (first, last)
    )
    name = pl.format("{}_around_{}-{}", "recording", *edges)
    return {"utterance": name, "first": first, "last": last}


def is_excerpt() -> pl.Expr:
    return pl.col("utterance").str.contains(r"_around_\d{7,}-\d{7,}$")
