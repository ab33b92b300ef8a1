"""What a store keeps of a speaker who withdrew: digests, enough to keep them out of an ingest."""

import hashlib
import re
from collections.abc import Callable
from itertools import combinations

import polars as pl
from pydantic import JsonValue

from embstore.schemas.manifest import CorpusEntry
from embstore.schemas.tables import WITHDRAWN, among

_OUTSIDE_A_WORD = re.compile(r"(?<![^\W_])|(?![^\W_])")
_LONGEST_NAME = 255


def speaker_digest(speaker: str) -> str:
    return hashlib.sha256(speaker.encode()).hexdigest()[:32]


def audio_rows(gone: pl.DataFrame, kept: pl.DataFrame) -> pl.DataFrame:
    """The audio of these holdings, since another sheet or folder can give it another name."""
    gone = gone.with_columns(_voices=pl.col("speaker").n_unique().over("content"))
    spans = gone.filter(~among("audio", kept["audio"]))
    files = gone.filter(~among("content", kept["content"]), _voices=1).with_columns(audio="content")
    rows = pl.concat([spans, files]).select(WITHDRAWN.names())
    digests = {name: speaker_digest(name) for name in rows["speaker"].unique()}
    return rows.with_columns(pl.col("speaker").replace(digests))


def in_order(*rows: pl.DataFrame) -> pl.DataFrame:
    return pl.concat(rows).unique().sort(WITHDRAWN.names())


def is_withdrawn(speakers: pl.Series, withdrawn: pl.DataFrame) -> pl.Series:
    digests = set(withdrawn["speaker"])
    names = [name for name in speakers.drop_nulls().unique() if speaker_digest(name) in digests]
    return speakers.is_in(pl.Series(names, dtype=pl.String).implode()).fill_null(False)


def barred_in(corpus: str | None, withdrawn: pl.DataFrame) -> pl.DataFrame:
    """The rows whose names count in this corpus."""
    return withdrawn.filter(pl.col("corpus").is_null() | pl.col("corpus").eq_missing(corpus))


def others_failures(failures: pl.DataFrame, withdrawn: pl.DataFrame) -> pl.DataFrame:
    """A file that was never read has no speaker, so it counts as theirs if it bears their name."""
    if withdrawn.is_empty():
        return failures
    tests = {each: _bears_a_name(barred_in(each, withdrawn)) for each in set(failures["corpus"])}
    theirs = [
        model is None and tests[corpus](item)
        for corpus, item, model in failures.select("corpus", "item", "model").rows()
    ]
    return failures.filter(~pl.Series(theirs, dtype=pl.Boolean))


def without_names(entry: CorpusEntry, withdrawn: pl.DataFrame) -> CorpusEntry:
    """A corpus may be named after a speaker, and so may a tier or a folder in its options."""
    barred = barred_in(entry.id, withdrawn)
    bears_a_name = _bears_a_name(barred)

    def is_theirs(value: JsonValue) -> bool:
        if isinstance(value, list):
            return any(isinstance(each, str) and bears_a_name(each) for each in value)
        # A tier's number or a count in a pattern is no name, whatever the speakers are called.
        return isinstance(value, str) and bears_a_name(re.sub(r"^\d$|\{[\d,]+\}", "", value))

    options = {
        layout: {name: None if is_theirs(value) else value for name, value in each.items()}
        for layout, each in entry.options.items()
    }
    name = entry.id[:8] if bears_a_name(entry.name) else entry.name
    return entry.replace(name=name, options=options)


def _bears_a_name(withdrawn: pl.DataFrame) -> Callable[[str], bool]:
    digests = set(withdrawn["speaker"])

    def test(text: str) -> bool:
        edges = [edge.start() for edge in _OUTSIDE_A_WORD.finditer(text)] if digests else []
        spans = (text[a:b] for a, b in combinations(edges, 2) if b - a <= _LONGEST_NAME)
        return any(speaker_digest(span) in digests for span in spans)

    return test
