"""The columns of a store's tables. See docs/format.md."""

from typing import Protocol

import polars as pl

UTTERANCES = pl.Schema(
    {
        "utterance": pl.String,
        "recording": pl.String,
        "speaker": pl.String,
        "start": pl.Float64,
        "end": pl.Float64,
    }
)
INTERVALS = pl.Schema(
    {"utterance": pl.String, "start": pl.Float64, "end": pl.Float64, "label": pl.String}
)
SOURCES = pl.Schema(
    {
        "utterance": pl.String,
        "corpus": pl.String,
        "file": pl.String,
        "stamp": pl.String,
        "content": pl.String,
        "audio": pl.String,
    }
)
FAILURES = pl.Schema(
    {"corpus": pl.String, "item": pl.String, "model": pl.String, "cause": pl.String}
)
INDEX = pl.Schema(
    {
        "utterance": pl.String,
        "offset": pl.Int64,
        "frames": pl.Int64,
        "first_time": pl.Float64,
        "audio": pl.String,
    }
)
SHARDS = pl.Schema(
    {
        "position": pl.Int64,
        "frames": pl.Int64,
        "bytes": pl.Int64,
        "sha256": pl.String,
        "seal": pl.String,
    }
)

WITHDRAWN = pl.Schema({"speaker": pl.String, "audio": pl.String})
WITHDRAWN_TABLE = "withdrawn"

CORPUS_TABLES = {
    "utterances": UTTERANCES,
    "words": INTERVALS,
    "phones": INTERVALS,
    "sources": SOURCES,
    "failures": FAILURES,
    WITHDRAWN_TABLE: WITHDRAWN,
}


class Annotations(Protocol):
    """What token finders read: a store, or a corpus that is not yet in one."""

    @property
    def utterances(self) -> pl.DataFrame: ...

    @property
    def words(self) -> pl.DataFrame: ...

    @property
    def phones(self) -> pl.DataFrame: ...


def among(column: str, values: pl.Series) -> pl.Expr:
    return pl.col(column).is_in(values.implode())
