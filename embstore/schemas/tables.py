"""The columns of a store's tables. See docs/format.md."""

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
MP3_CLOCKS = ("praat", "libsndfile")
MP3_SHIFT = "mp3_shift"
"""A column of `utterances` where annotations were moved to Praat's clock: the seconds added."""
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
PROVENANCE = pl.Schema({"trail": pl.String, "speaker_origin": pl.String, "qualified": pl.Boolean})
"""Further columns of `sources`. They are null or absent for what was ingested in format 1."""
EXCERPTS = pl.Schema(
    dict.fromkeys(("utterance", "corpus", "recording", "content"), pl.String)
    | {"start": pl.Float64, "end": pl.Float64}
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

WITHDRAWN = pl.Schema({"speaker": pl.String, "audio": pl.String, "corpus": pl.String})
WITHDRAWN_TABLE = "withdrawn"
DEPARTED_TABLE = "departed"

CORPUS_TABLES = {
    "utterances": UTTERANCES,
    "words": INTERVALS,
    "phones": INTERVALS,
    "sources": pl.Schema(SOURCES | PROVENANCE),
    "excerpts": EXCERPTS,
    "failures": FAILURES,
    WITHDRAWN_TABLE: WITHDRAWN,
    DEPARTED_TABLE: WITHDRAWN,
}


def among(column: str | pl.Expr, values: pl.Series) -> pl.Expr:
    return (pl.col(column) if isinstance(column, str) else column).is_in(values.implode())
