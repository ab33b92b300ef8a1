"""What a store keeps of a speaker who withdrew: digests, enough to keep them out of an ingest."""

import hashlib
import re
from collections.abc import Sequence
from itertools import combinations

import polars as pl

from embstore.schemas.tables import WITHDRAWN, among

_OUTSIDE_A_WORD = re.compile(r"(?<![^\W_])|(?![^\W_])")


def speaker_digest(speaker: str) -> str:
    return hashlib.sha256(speaker.encode()).hexdigest()[:32]


def withdrawn_rows(
    speakers: Sequence[str], gone: pl.DataFrame, sources: pl.DataFrame
) -> pl.DataFrame:
    """Their audio is listed too, since another sheet or folder can give them another name."""
    theirs = sources.join(gone.select("utterance", "speaker"), on="utterance")
    others = sources.filter(~among("utterance", gone["utterance"]))
    rows = [(speaker, None) for speaker in speakers] + [
        row
        for key in ("audio", "content")
        for row in theirs.filter(~among(key, others[key])).select("speaker", key).rows()
    ]
    digested = [(speaker_digest(speaker), audio, None) for speaker, audio in rows]
    return pl.DataFrame(digested, WITHDRAWN, orient="row").unique().sort(WITHDRAWN.names())


def is_withdrawn(speakers: pl.Series, withdrawn: pl.DataFrame) -> pl.Series:
    digests = set(withdrawn["speaker"])
    names = [name for name in speakers.drop_nulls().unique() if speaker_digest(name) in digests]
    return speakers.is_in(pl.Series(names, dtype=pl.String).implode()).fill_null(False)


def others_failures(failures: pl.DataFrame, withdrawn: pl.DataFrame) -> pl.DataFrame:
    """A file that was never read has no speaker, so it counts as theirs if it bears their name."""
    digests = set(withdrawn["speaker"])

    def bears_a_name(item: str) -> bool:
        edges = [edge.start() for edge in _OUTSIDE_A_WORD.finditer(item)]
        return any(speaker_digest(item[a:b]) in digests for a, b in combinations(edges, 2))

    unread = failures.filter(pl.col("model").is_null())["item"]
    theirs = pl.Series([item for item in unread if digests and bears_a_name(item)], dtype=pl.String)
    return failures.filter(~among("item", theirs))


def without_withdrawn(
    sheet: pl.DataFrame, withdrawn: pl.DataFrame, gone: pl.DataFrame, kept: pl.DataFrame
) -> pl.DataFrame:
    """A metadata sheet less its rows about them. `gone` and `kept` are tables of utterances."""
    if "speaker" in sheet:
        sheet = sheet.filter(~is_withdrawn(sheet["speaker"], withdrawn))
    for key in ("utterance", "recording", "speaker"):
        if key in sheet:
            only_theirs = among(key, gone[key]) & ~among(key, kept[key])
            sheet = sheet.filter(~only_theirs.fill_null(False))
    return sheet
