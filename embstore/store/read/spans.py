"""From a token table to spans of samples within utterances."""

import polars as pl

from embstore.inputs.tokens import ROUNDING_SECONDS, reject_rows, require_part
from embstore.schemas.grid import to_samples
from embstore.schemas.window import Window


def locate(tokens: pl.DataFrame, utterances: pl.DataFrame, window: Window) -> pl.DataFrame:
    """`token, utterance`, that one's first sample `origin` and `length`, and the part within it."""
    part = window.part
    require_part(tokens, part)
    spans = tokens.select("token", "utterance").join(
        utterances.select("utterance", first="start", last="end"),
        on="utterance",
        how="left",
        maintain_order="left",
    )
    if part == "utterance":
        start, end = spans["first"], spans["last"]
    else:
        start, end = tokens[f"{part}_start"], tokens[f"{part}_end"]
    outside = (
        (start < spans["first"] - ROUNDING_SECONDS)
        | (end > spans["last"] + ROUNDING_SECONDS)
        | (start > spans["last"])
        | (end < spans["first"])
    )
    absent = start.is_null() | end.is_null()
    reject_rows(tokens, absent, f"{part} is absent", "Leave them out, or choose another part.")
    reject_rows(tokens, end < start, f"{part} ends before it starts", "Correct their times.")
    reject_rows(
        tokens,
        outside,
        f"{part} lies outside its utterance",
        "Times must be seconds from the start of the recording, not of the utterance.",
    )
    if window.shift_ms and not window.reach:
        limits = spans["first"], spans["last"]
        start, end = ((edge + window.shift_ms / 1000).clip(*limits) for edge in (start, end))
    origin = to_samples(pl.col("first"))
    return spans.select(
        "token",
        "utterance",
        origin=origin,
        length=to_samples(pl.col("last")) - origin,
        start=to_samples(pl.lit(start)) - origin,
        end=to_samples(pl.lit(end)) - origin,
    )
