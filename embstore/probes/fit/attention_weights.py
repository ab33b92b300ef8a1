"""Where a trained pooling looked, as a table."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from embstore.probes.estimators.attentive.sequences import lengths_of
from embstore.probes.recipes.learned_pooling import Pooling, step_frames
from embstore.schemas.grid import SAMPLE_RATE, Integers
from embstore.store.format.clips import find_clips
from embstore.store.read.spans import locate
from embstore.store.read.views import Selection

_SCHEMA = pl.Schema(
    {
        "token": pl.String(),
        "pooling": pl.String(),
        "over": pl.String(),
        "first_time": pl.Float64(),
        "step": pl.Float64(),
        "heard_until": pl.Float64(),
        "weights": pl.List(pl.Float32),
    }
)


def attention_table(
    pooling: Pooling,
    weights: NDArray[np.float32],
    tokens: pl.Series,
    spans: Integers,
    selection: Selection,
    utterances: pl.DataFrame,
) -> pl.DataFrame:
    """A row for each token and for what the pooling weighs: "layers", or "time" frame by frame.

    `weights` runs through these tokens, which are these `spans` of the selection.
    """
    kind, placement = pooling.kind, selection.placements[0]
    frames, grid = placement.frames.count[spans], placement.array.feature_set.grid
    layers = len(selection.layers) if kind.weighs_layers else 1
    lengths = lengths_of(kind.reduction, frames, len(selection.layers))
    grids = [each.reshape(-1, layers) for each in np.split(weights, lengths.cumsum()[:-1])]
    table = pl.DataFrame({"token": tokens, "pooling": pooling.text})
    tables = [_SCHEMA.to_frame()]
    if kind.weighs_layers:
        sums = _lists([each.sum(axis=0) for each in grids])
        tables.append(table.with_columns(over=pl.lit("layers"), weights=sums))
    if kind.weighs_time:
        first_time, heard_until = _placed(selection, utterances)[spans]
        by_frame = [_spread(each.sum(axis=1), n) for each, n in zip(grids, frames, strict=True)]
        tables.append(
            table.with_columns(
                over=pl.lit("time"),
                first_time=first_time,
                step=grid.hop / SAMPLE_RATE,
                heard_until=heard_until,
                weights=_lists(by_frame),
            )
        )
    return pl.concat(tables, how="diagonal")


def _placed(selection: Selection, utterances: pl.DataFrame) -> pl.DataFrame:
    """On the recording's clock, each window's first frame and the end of the audio encoded."""
    placement, window = selection.placements[0], selection.window
    feature_set, grid = placement.array.feature_set, placement.array.feature_set.grid
    spans = locate(selection.tokens, utterances, window)
    start, stop = spans["origin"], spans["origin"] + spans["length"]
    if feature_set.context != "utterance":
        clips = find_clips(feature_set, spans, window).table
        start, stop = start + clips["start"] + grid.hop * clips["first"], start + clips["stop"]
    first = start + grid.first_centre + grid.hop * placement.frames.first
    return pl.DataFrame({"first_time": first, "heard_until": stop}) / SAMPLE_RATE


def _lists(rows: list[NDArray[np.float32]]) -> pl.Series:
    return pl.Series([pl.Series(row) for row in rows])


def _spread(weights: NDArray[np.float32], frames: int) -> NDArray[np.float32]:
    """Share each step's weight among its frames."""
    if len(weights) == frames:
        return weights
    step = np.arange(frames) // step_frames(frames)
    return (weights / np.bincount(step))[step].astype(np.float32)
