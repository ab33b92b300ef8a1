"""What a corpus takes from its audio files: their sample rates, a channel, and Praat's clock."""

from dataclasses import replace
from typing import NamedTuple

import polars as pl

from embstore.ingest.audio.libsndfile import estimated_duration
from embstore.ingest.audio.sound import Mp3Clocks
from embstore.ingest.corpora.alignment import Recording
from embstore.ingest.corpora.corpus import Corpus, own_channel
from embstore.ingest.corpora.reading import Reading
from embstore.schemas.errors import InputError, counted, listing
from embstore.schemas.tables import MP3_SHIFT, among

_SAME_SECONDS = 0.001
_ROUNDED_SECONDS = 0.0051  # Some aligners write hundredths.


class _Move(NamedTuple):
    """Add `lag` to a recording's times, and keep them below `limit`. Readers saw `seconds`."""

    path: str
    lag: float
    limit: float
    seconds: float


def with_sound(corpus: Corpus, reading: Reading) -> Corpus:
    """Add sample rates, apply --channel, and move the times of MP3 files to Praat's clock."""
    if "sample_rate" not in corpus.utterances:
        rates = {path: each.rate for path, each in corpus.recordings.items()}
        corpus = corpus.with_columns(sample_rate=corpus.by_path(rates, pl.Int64))
    if reading.channel is not None:
        corpus = _on_channel(corpus, reading.channel - 1)
    return _on_praats_clock(corpus, reading.mp3_clock)


def _on_channel(corpus: Corpus, channel: int) -> Corpus:
    """Mono files have no choice, and a channel that the corpus gives stays."""
    mixed = corpus.audio.filter(pl.col("channel").is_null())["path"].unique(maintain_order=True)
    several = [each for path in mixed if (each := corpus.recordings[path]).channels > 1]
    chosen = corpus.by_path({str(one.path): own_channel(one, channel) for one in several}, pl.Int64)
    note = f"--channel {channel + 1} applies to {counted(len(several), 'recording')}."
    return corpus.with_audio(channel=pl.col("channel").fill_null(chosen)).noting(note)


def _on_praats_clock(corpus: Corpus, told: str | None) -> Corpus:
    """Move the times that were made on another reading of an MP3 file."""
    mp3s = {path: (each, each.mp3) for path, each in corpus.recordings.items() if each.mp3}
    if not mp3s:
        return corpus
    timed = _timed(corpus, {path: mp3 for path, (_, mp3) in mp3s.items()})
    clocks = {path: _clock(*mp3s[path]) or told for path in timed}
    if untold := [mp3s[path][0].path.name for path, clock in clocks.items() if not clock]:
        raise InputError(
            f"Nothing tells how the times in {counted(len(untold), 'MP3 file')} were measured: "
            f"{listing(untold, 3)}. Praat and other programs place an MP3's sounds up to "
            f"{1000 * max(abs(mp3s[path][1].lag) for path in timed):.0f} ms apart. Add "
            "--mp3-clock praat for times from Praat or embstore, or --mp3-clock libsndfile for "
            "those from an aligner or a recogniser."
        )
    moves = [
        _Move(
            path,
            mp3.lag if clocks.get(path) == "libsndfile" else 0.0,
            mp3.praat_end if clocks.get(path) == "praat" and each.annotated_to else mp3.end,
            each.seconds,
        )
        for path, (each, mp3) in mp3s.items()
    ]
    if count := list(clocks.values()).count("libsndfile"):
        files = counted(count, "MP3 file")
        corpus = corpus.noting(
            f"The times in {files} are moved from libsndfile's clock to Praat's."
        )
    return _moved(corpus, pl.DataFrame(moves))


def _timed(corpus: Corpus, mp3s: dict[str, Mp3Clocks]) -> list[str]:
    """The files in which anything has a time, other than an utterance that is the whole file."""
    ends = {path: min(each.praat_end, each.libsndfile_end) for path, each in mp3s.items()}
    shortest = corpus.by_path(ends, pl.Float64)
    is_timed = (
        (pl.col("start") > 0)
        | (pl.col("end") < shortest - _ROUNDED_SECONDS)
        | among("utterance", pl.concat([corpus.words["utterance"], corpus.phones["utterance"]]))
    )
    chosen = corpus.utterances.select(is_timed).to_series() & shortest.is_not_null()
    return corpus.audio["path"].filter(chosen).unique(maintain_order=True).to_list()


def _clock(recording: Recording, mp3: Mp3Clocks) -> str | None:
    """An annotation ends where its maker's reading of the file did."""
    if (end := recording.annotated_to) is None:
        return None
    misses = {"praat": abs(end - mp3.praat_end), "libsndfile": abs(end - mp3.libsndfile_end)}
    if min(misses.values()) > _SAME_SECONDS:
        estimate = estimated_duration(recording.path)
        misses["libsndfile"] = min(misses["libsndfile"], abs(end - estimate))
    is_rounded = end == round(end, 2) and min(misses.values()) > 1e-6
    tolerance = _ROUNDED_SECONDS if is_rounded else _SAME_SECONDS
    fitting = [clock for clock, miss in misses.items() if miss <= tolerance]
    return fitting[0] if len(fitting) == 1 else None


def _moved(corpus: Corpus, moves: pl.DataFrame) -> Corpus:
    by_row = corpus.audio.select("path").join(moves, on="path", how="left", maintain_order="left")
    by_utterance = by_row.with_columns(corpus.utterances["utterance"])

    def moved(edge: str) -> pl.Expr:
        time = (pl.col(edge) + pl.col("lag")).clip(0.0, pl.col("limit"))
        return time.fill_null(pl.col(edge))

    def intervals(table: pl.DataFrame) -> pl.DataFrame:
        joined = table.join(by_utterance, on="utterance", how="left", maintain_order="left")
        return table.with_columns(joined.select(start=moved("start"), end=moved("end")))

    # An utterance that reaches an edge of its file still does.
    bounds = by_row.hstack(corpus.utterances.select("start", "end")).select(
        start=pl.when(pl.col("start") == 0).then(0.0).otherwise(moved("start")),
        end=pl.when(pl.col("end") == pl.col("seconds")).then("limit").otherwise(moved("end")),
    )
    # By this, a token sheet that may be on the annotations' own clock is told from the rest.
    shift = [by_row["lag"].fill_null(0.0).alias(MP3_SHIFT)] if (moves["lag"] != 0).any() else []
    corpus = corpus.with_columns(*bounds, *shift)
    return replace(corpus, words=intervals(corpus.words), phones=intervals(corpus.phones))
