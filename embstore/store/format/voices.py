"""Features that are measured to suit their speaker are keyed by what was heard of that speaker."""

import hashlib

import polars as pl

from embstore.schemas.grid import to_samples

_SAMPLE_SIZE = 10


def voices(utterances: pl.DataFrame, sources: pl.DataFrame) -> pl.DataFrame:
    """`utterance, audio, voice, in_sample`. A `voice` is a digest of a speaker's sample.

    That is their longest utterances in one corpus, so names and the order of ingests do not count.
    """
    length = to_samples(pl.col("end")) - to_samples(pl.col("start"))
    speaker = ["corpus", "speaker"]
    rows = sources.select("utterance", "corpus", "audio").join(
        utterances.select("utterance", "speaker", length=length), on="utterance"
    )
    samples = (
        rows.sort(-pl.col("length"), "audio")
        .group_by(speaker)
        .agg(sample=pl.col("audio").unique(maintain_order=True).head(_SAMPLE_SIZE))
    )
    digests = [
        hashlib.sha256(" ".join(each).encode()).hexdigest()[:16] for each in samples["sample"]
    ]
    samples = samples.with_columns(voice=pl.Series(digests, dtype=pl.String))
    return rows.join(samples, on=speaker).select(
        "utterance", "audio", "voice", in_sample=pl.col("sample").list.contains(pl.col("audio"))
    )


def keyed_by_voice(table: pl.DataFrame, voices: pl.DataFrame) -> pl.DataFrame:
    """The table with `voice` and `in_sample`, and with each `audio` ending in its voice."""
    return table.join(voices.drop("audio"), on="utterance", maintain_order="left").with_columns(
        audio=pl.format("{}@{}", "audio", "voice")
    )
