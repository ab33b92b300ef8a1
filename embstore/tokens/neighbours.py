"""Intervals of a tier with their neighbours, and patterns on their labels."""

import polars as pl

from embstore.inputs.hints import near
from embstore.inputs.tokens import token_id
from embstore.schemas.errors import InputError
from embstore.tokens.segments import ADJOINS, PAUSE


def with_neighbours(intervals: pl.DataFrame, tier: str) -> pl.DataFrame:
    """Add `previous` and `following`, as labels and as parts, which a pause lacks."""
    if intervals.is_empty():
        raise InputError(
            f"The corpus has no aligned {tier}. Align it first: embstore align CORPUS --out aligned"
        )
    columns = {}
    for side, step, adjoins in (("previous", 1, ADJOINS), ("following", -1, ADJOINS.shift(-1))):
        columns[side] = pl.when(adjoins).then(pl.col("label").shift(step)).otherwise(pl.lit(PAUSE))
        for edge in ("start", "end"):
            columns[f"{side}_{edge}"] = pl.when(adjoins).then(pl.col(edge).shift(step))
    return intervals.sort("utterance", "start", "end").with_columns(**columns)


def matches(column: str, pattern: str) -> pl.Expr:
    """Whether the whole label fits a regular expression."""
    whole = f"^(?:{pattern})$"
    try:
        pl.Series([""]).str.contains(whole)
    except pl.exceptions.PolarsError as error:
        cause = str(error).strip().splitlines()[-1]
        raise InputError(f'"{pattern}" is not a regular expression: {cause}') from error
    return pl.col(column).str.contains(whole).fill_null(False)


def unmatched(labels: pl.Series, pattern: str) -> dict[str, int]:
    """If the pattern fits no label, a count for `Found.dropped` whose reason says what is near."""
    if labels.unique().to_frame().select(matches(labels.name, pattern).any()).item():
        return {}
    return {f'not "{pattern}", since {near(labels, pattern.partition("|")[0])}': len(labels)}


def as_tokens(intervals: pl.DataFrame, utterances: pl.DataFrame, part: str) -> pl.DataFrame:
    """Make each interval a token, whose label and times go by the name of the part."""
    named = intervals.rename({"label": part, "start": f"{part}_start", "end": f"{part}_end"})
    return named.join(
        utterances.select("utterance", "speaker"), on="utterance", maintain_order="left"
    ).select(
        token_id(pl.col(f"{part}_start")).alias("token"),
        "utterance",
        "speaker",
        pl.exclude("utterance", "speaker"),
    )
