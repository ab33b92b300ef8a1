"""Where two speakers talk at once."""

from collections.abc import Iterable

import polars as pl

from embstore.ingest.corpora.alignment import OVERRUN_SECONDS, Interval, Utterance
from embstore.ingest.corpora.corpus import Corpus
from embstore.schemas.tables import among

_Span = tuple[float, float, str | None, int | None, str]
"""Start, end, speaker, channel and utterance."""


def mark_overlaps(corpus: Corpus) -> Corpus:
    """Fill the column `overlapped`, if a file has several speakers. Given values stand."""
    utterances = corpus.utterances
    given = utterances.schema.get("overlapped")
    rows = utterances.select("utterance", "speaker", "start", "end").hstack(
        corpus.audio.select("path", "channel")
    )
    shared = rows.filter(pl.col("speaker").n_unique().over("path") > 1).sort("start")
    if given not in (None, pl.Boolean, pl.Null) or (given is None and shared.is_empty()):
        return corpus
    start, end = pl.col("start"), pl.col("end")
    touches = (start < end.cum_max().shift(1)) | (start.shift(-1) < end)
    near = shared.filter(touches.over("path"))
    # An utterance is heard where its words are, or its phones, or else throughout.
    spans = near.select("utterance", "start", "end")
    for finer in (corpus.phones, corpus.words):
        own = finer.filter(among("utterance", near["utterance"])).drop("label")
        spans = pl.concat([spans.filter(~among("utterance", own["utterance"])), own])
    files = spans.join(near.drop("start", "end"), on="utterance").partition_by("path")
    columns = ("start", "end", "speaker", "channel", "utterance")
    names = {name for file in files for name in _overlapping(file.select(columns).iter_rows())}
    found = among("utterance", pl.Series(list(names), dtype=pl.String))
    marks = found if given is None else pl.col("overlapped").cast(pl.Boolean).fill_null(found)
    return corpus.with_columns(overlapped=marks)


def mark_overlaps_of_faulty(utterances: list[Utterance]) -> list[Utterance]:
    """An utterance that fails is in no table, but its voice is still heard in others."""
    if any(each.fault for each in utterances):
        names = _overlapping(
            (start, end, each.speaker, each.channel, each.name)
            for each in utterances
            for start, end, _ in (not each.fault and (each.words or each.phones))
            or [Interval(each.start, each.end, "")]
        )
        for each in utterances:
            if each.name in names:
                each.columns["overlapped"] = True
    return utterances


def _overlapping(spans: Iterable[_Span]) -> set[str]:
    """The utterances of one file that share time and a channel with another speaker's."""
    names: set[str] = set()
    going: dict[tuple[str | None, int | None], list[_Span]] = {}  # By speaker and channel.
    for span in sorted(spans, key=lambda each: each[0]):
        start, end, speaker, channel, name = span
        for other, their_channel in list(going):
            if other == speaker or (
                channel != their_channel and None not in (channel, their_channel)
            ):
                continue
            theirs = [
                e for e in going.pop((other, their_channel)) if e[1] > start + OVERRUN_SECONDS
            ]
            if heard := [each for each in theirs if each[0] < end - OVERRUN_SECONDS]:
                names.update([name, *(each[4] for each in heard)])
                # Of those that are marked, only the last to end can mark more.
                theirs = [max(heard, key=lambda each: each[1]), *theirs[len(heard) :]]
            if theirs:
                going[other, their_channel] = theirs
        going.setdefault((speaker, channel), []).append(span)
    return names
