"""Summaries of where a learned pooling looked, from a curve's `attention`."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import polars as pl
from matplotlib.ticker import MaxNLocator

from embstore.probes.design.experiments import Design
from embstore.probes.estimators.contract import Floats

_PAUSE, _PADDING = "(between words)", "(padding)"

_MAX_LEVELS = 11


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
        found += [(_PADDING, padding.mean())] if len(padding) else []
        firsts, stops = (np.searchsorted(times, own[edge]).tolist() for edge in ("start", "end"))
        between = np.ones(len(times), bool)
        for word, first, stop in zip(own["label"], firsts, stops, strict=True):
            between[first:stop] = False
            found += [(word.lower(), weights[first:stop].mean())] if stop > first else []
        found += [(_PAUSE, weights[between].mean())] if between.any() else []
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
                float(design.targets.min()), float(design.targets.max())
            )
            # Rounded, or a label of 0.3 would lie below an edge of 3 × 0.1.
            edges = np.array([float(f"{edge:.12g}") for edge in ticks])
            bins = np.clip(np.searchsorted(edges, labels, "right"), 1, len(edges) - 1)
            ends = [f"<{edge:g}" for edge in edges[:-1]] + [f"{edges[-1]:g}"]
            labels = pl.Series(bins)
            names = pl.Series([f"{edges[each - 1]:g} to {ends[each]}" for each in bins])
    return design.tokens.select("token", level=names, rank=labels.rank("dense"))
