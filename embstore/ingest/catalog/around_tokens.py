"""Utterances for tokens that were coded by hand in long recordings without annotations."""

from dataclasses import replace
from math import inf

import polars as pl

from embstore.ingest.corpora.alignment import WHOLE_FILE_SECONDS
from embstore.ingest.corpora.corpus import Corpus
from embstore.ingest.corpora.formats.rows import PHONE_SECONDS
from embstore.inputs.cells import seconds
from embstore.inputs.excerpts import excerpt, is_excerpt
from embstore.inputs.names import as_known
from embstore.inputs.tokens import parts, time_columns
from embstore.schemas.errors import InputError
from embstore.schemas.tables import EXCERPTS, among
from embstore.store.read.reader import Store


def refuse_token_sheet(corpus: Corpus) -> None:
    """Rows the length of a phone would each be heard alone, which is seldom what is meant."""
    length = (pl.col("end") - pl.col("start")).median()
    cut_out = (pl.col("start") > 0).mean() > 0.5
    typical, is_cut_out = corpus.utterances.select(length, cut_out=cut_out).row(0)
    if corpus.root.is_file() and is_cut_out and typical < PHONE_SECONDS:
        raise InputError(
            f"The rows of {corpus.root.name} last {1000 * typical:.0f} ms on the median, so they "
            "are tokens and not utterances. To encode each with the speech around it, give the "
            f"sheet a recording column and run: embstore ingest AUDIO --tokens {corpus.root.name}"
        )


def earlier_excerpts(store: Store, ids: pl.Series, mine: pl.DataFrame) -> pl.DataFrame:
    """Those of these corpora, whose holdings are `mine`. Format 1 has them only as utterances."""
    suffix = pl.col("utterance").str.strip_prefix(pl.col("recording"))
    unlisted = mine.filter(
        pl.col("trail").is_null(),
        suffix.str.contains(r"^_\d{7}$"),
        ~among("utterance", store.words["utterance"]),
        ~among("utterance", store.phones["utterance"]),
    )
    listed = store.table("excerpts").filter(among("corpus", ids))
    return pl.concat([listed, unlisted.select(EXCERPTS.names())])


def around_tokens(
    corpus: Corpus, sheet: pl.DataFrame | None, earlier: pl.DataFrame, encoded: pl.Series
) -> tuple[Corpus, pl.DataFrame]:
    """Replace each long, bare recording by its excerpts for this sheet and for earlier ones.

    `corpus.audio` has `content` and `corpus`. A recording also stays whole if its content is among
    those `encoded` whole. The second result lists the excerpts.
    """
    has_tokens = sheet is not None and "recording" in sheet and "utterance" not in sheet
    if not has_tokens and earlier.is_empty():
        return corpus, earlier
    annotated = pl.concat([corpus.words["utterance"], corpus.phones["utterance"]]).unique()
    rows = corpus.utterances.with_row_index("_row")
    bare = (
        rows.select("_row", "utterance", "recording", "start", "end")
        .hstack(corpus.audio.select("content", "corpus"))
        .filter(
            pl.col("utterance") == pl.col("recording"),
            pl.col("end") - pl.col("start") > WHOLE_FILE_SECONDS,
            ~among("utterance", annotated),
        )
        .drop("utterance")
    )
    suffix = pl.col("utterance").str.strip_prefix(pl.col("recording"))
    earlier = earlier.select("recording", "content", suffix=suffix, first="start", last="end")
    edited = earlier.filter(~among("content", corpus.audio["content"]))
    cuts = pl.concat(
        [
            bare.join(earlier.drop("recording"), on="content"),
            bare.join(edited.drop("content"), on="recording"),
        ]
    )
    if sheet is not None and has_tokens:
        sheet = sheet.with_columns(as_known(sheet["recording"], rows["recording"]))
        new = _wanted(sheet, cuts).select("recording", suffix.alias("suffix"), "first", "last")
        new = bare.join(new, on="recording")
        whole = new.filter(among("content", encoded))
        whole = whole.with_columns(suffix=pl.lit(""), first=0.0, last=inf)
        cuts = pl.concat([cuts, new, whole])
    cuts = (
        cuts.with_columns(utterance=pl.col("recording") + pl.col("suffix"))
        .filter(pl.col("first") < pl.col("end"), pl.col("last") > pl.col("start"))
        .unique("utterance", keep="first")
        .sort("_row", "first", "last")
    )
    clipped = cuts.select("utterance", start=_clipped("first"), end=_clipped("last"))
    others = rows.filter(~among("_row", cuts["_row"]))
    rows = pl.concat([others, rows[cuts["_row"]].with_columns(clipped)])
    rows = rows.sort("_row", maintain_order=True)
    listed = cuts.with_columns(start="first", end="last").select(EXCERPTS.names())
    return replace(corpus, utterances=rows.drop("_row"), audio=corpus.audio[rows["_row"]]), listed


def _clipped(edge: str) -> pl.Expr:
    return pl.col(edge).clip("start", "end")


def _wanted(sheet: pl.DataFrame, cuts: pl.DataFrame) -> pl.DataFrame:
    """The tokens' excerpts. Those in a stretch that format 1 encoded go on using it."""
    names = time_columns(sheet)
    if "token" not in parts(sheet):
        names += [name for name in ("start", "end") if name in sheet]
    if not names:
        raise InputError("The token table has no start and end. Give them in seconds.")
    times = (seconds(sheet[name], "The token table") for name in names)
    tokens = sheet.select("recording", *times).with_row_index("_token")
    stretches = cuts.select("recording", "first", "last", utterance="suffix").filter(
        pl.col("utterance") != "", ~is_excerpt()
    )
    held = tokens.join(stretches, on="recording").filter(
        pl.col("first") <= pl.min_horizontal(names), pl.max_horizontal(names) <= pl.col("last")
    )
    rest = tokens.filter(~among("_token", held["_token"]))
    return rest.select("recording", **excerpt(names)).drop_nulls().unique()
