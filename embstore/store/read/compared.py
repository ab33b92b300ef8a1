"""Reading tokens to compare them, a layer at a time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl
import xarray as xr

from embstore.schemas.errors import InputError
from embstore.schemas.grid import Integers
from embstore.schemas.layers import Layer, Layers
from embstore.store.format.statistics import Floats
from embstore.store.read.distances import MAX_WARPED_FRAMES, Metric, Points
from embstore.store.read.scan import Scan
from embstore.store.read.views import Selection

MAX_DISTANCES = 2**31
"""In one array, which then takes 8 GB."""

_READ_BYTES = 2**28


class _Store(Protocol):
    def select(
        self, model: str, tokens: pl.DataFrame, window: str, *, layers: Layers
    ) -> Selection: ...

    def scan(self, model: str, tokens: pl.DataFrame, window: str, *, layers: Layers) -> Scan: ...


class Values(NamedTuple):
    """One layer of some tokens, in their table's order."""

    vectors: Floats
    counts: Integers | None
    """Each token's frames. None where they are pooled."""

    def points(self, metric: Metric, beside: Points | None = None) -> Points:
        return Points.of(self.vectors, metric, self.counts, beside=beside)


def layer_values(
    store: _Store,
    model: str,
    tokens: pl.DataFrame,
    window: str,
    layers: Sequence[Layer],
    metric: Metric,
) -> Iterator[Values]:
    """What the metric compares. Layers are read together as far as they fit a bound."""
    left = list(layers)
    while left:
        selection = store.select(model, tokens, window, layers=left[:1])
        feature_set, counts = selection.placements[0].array.feature_set, frame_counts(selection)
        vectors = counts.sum() if metric == "dtw" else len(counts)
        most, taken = _READ_BYTES // max(1, 4 * vectors * feature_set.features), [left.pop(0)]
        while left and len(taken) < most and left[0] in feature_set.layers:
            taken.append(left.pop(0))
        if metric == "dtw":
            require_warpable(selection)
            frames = _frames(store.scan(model, tokens, window, layers=taken))
            yield from (Values(each, counts) for each in frames)
            continue
        if len(taken) > 1:
            selection = store.select(model, tokens, window, layers=taken)
        yield from (Values(each, None) for each in selection.view().to_numpy().swapaxes(0, 1))


def frame_counts(selection: Selection) -> Integers:
    return selection.placements[0].frames.count


def require_warpable(selection: Selection) -> None:
    if (longest := frame_counts(selection).max(initial=0)) > MAX_WARPED_FRAMES:
        token = selection.tokens["token"][int(frame_counts(selection).argmax())]
        raise InputError(
            f"Warping takes windows of at most {MAX_WARPED_FRAMES:,} frames, and that of {token} "
            f"has {longest:,}. Choose a shorter window, or the metric cosine."
        )


def distance_array(store: _Store, a: Selection, b: Selection, metric: Metric) -> xr.DataArray:
    shape = len(a.layers), a.tokens.height, b.tokens.height
    if np.prod(shape, dtype=float) > MAX_DISTANCES:
        raise InputError(
            f"{' × '.join(f'{size:,}' for size in shape)} distances are more than the "
            f"{MAX_DISTANCES:,} that one array may have. Ask for fewer layers or tokens, or for "
            "the nearest alone with embstore.similar."
        )
    distances = np.empty(shape, np.float32)
    firsts, seconds = (
        layer_values(store, each.model, each.tokens, each.window.text, each.layers, metric)
        for each in (a, b)
    )
    for layer, values in enumerate(firsts if distances.size else ()):
        first = values.points(metric)
        distances[layer] = first.to(first if b is a else next(seconds).points(metric, first))
    return xr.DataArray(
        distances,
        {
            "layer": a.view(slice(0))["layer"],
            "a": a.tokens["token"].to_numpy(),
            "b": b.tokens["token"].to_numpy(),
        },
        ("layer", "a", "b"),
        name=a.model,
        attrs={"window": a.window.text, "metric": metric},
    )


def _frames(scan: Scan) -> Floats:
    """(layer, frame, feature)"""
    total, layers, features = scan.shape
    frames = np.empty((layers, total, features), np.float32)
    starts = scan.counts.cumsum() - scan.counts
    for batch in scan:
        frames[:, starts[batch.row] + batch.frame] = batch.values.swapaxes(0, 1)
    return frames
