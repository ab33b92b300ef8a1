"""Where a trained pooling looked, as a table."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import polars as pl
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from embstore.probes.design.experiments import Design
from embstore.probes.estimators.attentive.sequences import lengths_of
from embstore.probes.estimators.contract import Floats
from embstore.probes.recipes.learned_pooling import Pooling, step_frames
from embstore.schemas.grid import SAMPLE_RATE, Integers
from embstore.store.format.clips import find_clips
from embstore.store.read.spans import locate
from embstore.store.read.views import Selection

SCHEMA = pl.Schema(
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
PAUSE, PADDING = "(between words)", "(padding)"

_MAX_LEVELS = 11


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
    tables = [SCHEMA.to_frame()]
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


def attended(attention: pl.DataFrame, over: Literal["layers", "time"]) -> dict[str, pl.DataFrame]:
    """The rows that are over layers, or over time, for each kind of pooling."""
    if attention.is_empty():
        return {}
    rows = attention.filter(over=over).with_columns(kind=pl.col("pooling").str.extract("^([^:]+)"))
    return {each["kind"][0]: each for each in rows.partition_by("kind")}


def frame_times(row: Mapping[str, Any]) -> Floats:
    return np.asarray(row["first_time"] + row["step"] * np.arange(len(row["weights"])))


def relative(row: Mapping[str, Any]) -> Floats:
    """A row's weights as multiples of an even weight."""
    return np.asarray(np.multiply(row["weights"], len(row["weights"])))


def by_word(table: pl.DataFrame, words: pl.DataFrame) -> pl.DataFrame:
    """Each `word`'s mean relative `weight` over its `occurrences`, the heaviest first.

    `table` has rows over time, with their `utterance`. What an alignment leaves out is a word too,
    and so is the padding of a clip.
    """
    aligned = words.sort("start").partition_by("utterance", as_dict=True)
    found: list[tuple[str, float]] = []
    for row in table.iter_rows(named=True):
        if (own := aligned.get((row["utterance"],))) is None:
            continue
        heard = np.searchsorted(frame_times(row), row["heard_until"], "right")
        times, (weights, padding) = frame_times(row)[:heard], np.split(relative(row), [heard])
        found += [(PADDING, padding.mean())] if len(padding) else []
        firsts, stops = (np.searchsorted(times, own[edge]).tolist() for edge in ("start", "end"))
        between = np.ones(len(times), bool)
        for word, first, stop in zip(own["label"], firsts, stops, strict=True):
            between[first:stop] = False
            found += [(word.lower(), weights[first:stop].mean())] if stop > first else []
        found += [(PAUSE, weights[between].mean())] if between.any() else []
    each = pl.DataFrame(found, {"word": pl.String, "weight": pl.Float64}, orient="row")
    means = each.group_by("word").agg(pl.col("weight").mean(), occurrences=pl.len())
    return means.sort("weight", "word", descending=[True, False])


def levels(design: Design) -> pl.DataFrame:
    """Each token's `level` and its `rank`: the label, or its bin if it is not a rating's step."""
    labels, names = design.labels, design.labels.cast(pl.String)
    if design.label_type == "number":
        labels = labels.cast(pl.Float64)
        if (labels == labels.round()).all() and labels.n_unique() <= _MAX_LEVELS:
            names = labels.cast(pl.Int64).cast(pl.String)
        else:
            ticks = MaxNLocator(_MAX_LEVELS - 3, steps=[1, 2, 5, 10]).tick_values(
                design.targets.min(), design.targets.max()
            )
            # Rounded, or a label of 0.3 would lie below an edge of 3 × 0.1.
            edges = np.array([float(f"{edge:.12g}") for edge in ticks])
            bins = np.clip(np.searchsorted(edges, labels, "right"), 1, len(edges) - 1)
            ends = [f"<{edge:g}" for edge in edges[:-1]] + [f"{edges[-1]:g}"]
            labels = pl.Series(bins)
            names = pl.Series([f"{edges[each - 1]:g} to {ends[each]}" for each in bins])
    return design.tokens.select("token", level=names, rank=labels.rank("dense"))
