"""Clips: stretches of an utterance that are encoded alone. Ingest and readers share this."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from embstore.schemas.manifest import FeatureSet
from embstore.schemas.window import Frames, Window

SEPARATOR = "#"
"""In an index, between the key of an utterance's audio and the key of a clip of it."""


@dataclass(frozen=True)
class Clips:
    """A clip for each token."""

    table: pl.DataFrame
    """Its samples `start` and `stop` in the utterance, its length `samples` with any padding,
    the `first` of its frames that is stored and their `count`, and its key `clip`."""
    frames: Frames
    """The window's frames, among those that are stored."""


def find_clips(feature_set: FeatureSet, spans: pl.DataFrame, window: Window) -> Clips:
    """`spans` is as `locate` gives it."""
    grid, length = feature_set.grid, spans["length"].to_numpy()
    start, end = (np.clip(spans[edge].to_numpy(), 0, length) for edge in ("start", "end"))
    is_cutoff = feature_set.context == "cutoff"
    low, high = (np.clip(edge, 0, length) for edge in window.bounds(start, end))
    if window.reach and not is_cutoff:
        # It may leave its part, so the window itself is the clip.
        start, end, window = low, high, Window.parse(window.part)
    heard_from, heard_to = (0 * start, high) if is_cutoff else (start, end)
    samples = np.maximum(heard_to - heard_from, max(feature_set.padded_to, grid.min_samples))
    available = grid.counts(samples)
    if is_cutoff:
        # Only the window's frames are stored: the rest would fill a disk for every gate.
        frames = window.select(start, end, available, grid)
        first, count, frames = frames.first, frames.count, replace(frames, first=0 * frames.first)
    else:
        # The whole of a padded clip includes its padding, so that every token has one shape.
        extent = samples if window.is_whole_part else end - start
        first, count = 0 * start, available
        frames = window.select(0 * start, extent, available, grid)
    table = pl.DataFrame(
        {"start": heard_from, "stop": heard_to, "samples": samples, "first": first, "count": count}
    )
    key = pl.concat_str("start", "stop", "first", "count", separator=":")
    return Clips(table.with_columns(clip=key), frames)


def split_key(index: pl.DataFrame) -> pl.DataFrame:
    """An index with `audio` as its utterance has it, and `clip`, which is null for an utterance."""
    halves = pl.col("audio").str.split_exact(SEPARATOR, 1).struct
    return index.with_columns(audio=halves.field("field_0"), clip=halves.field("field_1"))


def joined_key() -> pl.Expr:
    return pl.concat_str("audio", "clip", separator=SEPARATOR, ignore_nulls=True).alias("audio")
