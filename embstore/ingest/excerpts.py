"""Utterances for tokens that were coded by hand in long recordings without annotations."""

from dataclasses import replace

import polars as pl

from embstore.ingest.corpora.alignment import WHOLE_FILE_SECONDS
from embstore.ingest.corpora.corpus import Corpus
from embstore.inputs.sheets import seconds
from embstore.inputs.tokens import parts
from embstore.schemas.errors import InputError
from embstore.schemas.tables import among

CONTEXT_SECONDS = 2.0

_PHONE_SECONDS = 0.25


def refuse_token_sheet(corpus: Corpus) -> None:
    """Rows the length of a phone would each be heard alone, which is seldom what is meant."""
    length = (pl.col("end") - pl.col("start")).median()
    cut_out = (pl.col("start") > 0).mean() > 0.5
    typical, is_cut_out = corpus.utterances.select(length, cut_out=cut_out).row(0)
    if corpus.root.is_file() and is_cut_out and typical < _PHONE_SECONDS:
        raise InputError(
            f"The rows of {corpus.root.name} last {1000 * typical:.0f} ms on the median, so they "
            "are tokens and not utterances. To encode each with the speech around it, give the "
            f"sheet a recording column and run: embstore ingest AUDIO --tokens {corpus.root.name}"
        )


def around_tokens(corpus: Corpus, sheet: pl.DataFrame, stored: pl.DataFrame) -> Corpus:
    """Replace each long, bare recording by the stretches around the sheet's tokens.

    Stretches that the store has stay, so that one sheet never undoes another.
    """
    if "recording" not in sheet or "utterance" in sheet:
        return corpus
    annotated = pl.concat([corpus.words["utterance"], corpus.phones["utterance"]]).unique()
    rows = corpus.utterances.with_row_index("_row")
    bare = rows.filter(
        pl.col("utterance") == pl.col("recording"),
        pl.col("end") - pl.col("start") > WHOLE_FILE_SECONDS,
        ~among("utterance", annotated),
    )
    spans = pl.concat([_token_spans(sheet), stored.select("recording", first="start", last="end")])
    stretches = _merged(
        spans.join(bare.select("recording", "start", "end"), on="recording")
        .with_columns(pl.col("first", "last").clip("start", "end"))
        .filter(pl.col("first") < pl.col("last"))
    )
    whole = (pl.col("first") == pl.col("start")) & (pl.col("last") == pl.col("end"))
    milliseconds = (pl.col("first") * 1000).round().cast(pl.Int64).cast(pl.String).str.zfill(7)
    excerpts = bare.join(stretches, on="recording").with_columns(
        utterance=pl.when(whole)
        .then("utterance")
        .otherwise(pl.format("{}_{}", "recording", milliseconds)),
        start="first",
        end="last",
    )
    others = rows.filter(~among("_row", excerpts["_row"]))
    rows = pl.concat([others, excerpts.select(rows.columns)]).sort("_row", "start")
    return replace(corpus, utterances=rows.drop("_row"), audio=corpus.audio[rows["_row"]])


def _token_spans(sheet: pl.DataFrame) -> pl.DataFrame:
    names = [f"{part}_{edge}" for part in parts(sheet) for edge in ("start", "end")]
    times = [
        seconds(sheet[name], "The token table")
        for name in ("start", "end", *names)
        if name in sheet
    ]
    if not times:
        raise InputError("The token table has no start and end. Give them in seconds.")
    return sheet.select(
        "recording",
        first=pl.min_horizontal(times) - CONTEXT_SECONDS,
        last=pl.max_horizontal(times) + CONTEXT_SECONDS,
    )


def _merged(spans: pl.DataFrame) -> pl.DataFrame:
    """Join the spans of a recording that overlap, so that no moment is in two utterances."""
    reach = pl.col("last").cum_max().shift(1).over("recording")
    return (
        spans.sort("recording", "first")
        .with_columns(stretch=(pl.col("first") > reach).fill_null(True).cum_sum())
        .group_by("recording", "stretch")
        .agg(pl.col("first").min(), pl.col("last").max())
    )
