"""The lazy xarray views that a store returns."""

from collections.abc import Sequence
from dataclasses import dataclass

import dask.array as da
import numpy as np
import polars as pl
import xarray as xr
from dask.delayed import delayed
from numpy.typing import NDArray

from embstore.schemas.window import RULES, Window
from embstore.store.array import HiddenArray
from embstore.store.pooling import lazy_means


@dataclass(frozen=True)
class Source:
    """Some layers of one feature set, with the index row of each token's utterance."""

    array: HiddenArray
    layers: list[int]
    index: pl.DataFrame

    @property
    def columns(self) -> list[int]:
        return [self.array.feature_set.layers.index(layer) for layer in self.layers]


def hidden_view(sources: Sequence[Source], span: pl.DataFrame, layers: list[int]) -> xr.DataArray:
    feature_set = sources[0].array.feature_set
    values = _join_layers([_lazy_frames(source) for source in sources], sources, layers)
    times = feature_set.grid.times(span["origin"].item(), values.shape[0])
    return xr.DataArray(
        values.transpose(1, 0, 2),
        dims=("layer", "time", "feature"),
        coords={"layer": layers, "time": ("time", times, {"units": "s"})},
        name=feature_set.name,
        attrs={"utterance": span["token"].item()},
    )


def pooled_view(
    sources: Sequence[Source], spans: pl.DataFrame, window: Window, layers: list[int]
) -> xr.DataArray:
    feature_set = sources[0].array.feature_set
    frames = window.select(
        spans["start"].to_numpy(),
        spans["end"].to_numpy(),
        sources[0].index["frames"].to_numpy(),
        feature_set.grid,
    )
    means = [
        lazy_means(
            each.array, each.columns, each.index["offset"].to_numpy() + frames.first, frames.count
        )
        for each in sources
    ]
    return xr.DataArray(
        _join_layers(means, sources, layers),
        dims=("token", "layer", "feature"),
        coords={
            "token": spans["token"].to_numpy(),
            "layer": layers,
            "first_frame": ("token", frames.first),
            "frames": ("token", frames.count),
            "rule": ("token", np.array(RULES, object)[frames.rule]),
        },
        name=feature_set.name,
        attrs={"window": window.text},
    )


def _join_layers(arrays: list[da.Array], sources: Sequence[Source], layers: list[int]) -> da.Array:
    joined: da.Array = da.concatenate(arrays, axis=1)
    stored = [layer for source in sources for layer in source.layers]
    return joined if stored == layers else joined[:, [stored.index(layer) for layer in layers]]


def _lazy_frames(source: Source) -> da.Array:
    feature_set = source.array.feature_set
    offset, frames = source.index.select("offset", "frames").row(0)
    blocks = []
    for start in range(offset, offset + frames, feature_set.shard_frames):
        count = min(feature_set.shard_frames, offset + frames - start)
        task = delayed(_read_frames)(source.array, source.columns, start, count)
        shape = (count, len(source.layers), feature_set.features)
        blocks.append(da.from_delayed(task, shape, np.float32))
    joined: da.Array = da.concatenate(blocks)
    return joined


def _read_frames(
    array: HiddenArray, columns: list[int], start: int, count: int
) -> NDArray[np.float32]:
    return array.read(np.array([start]), np.array([count]))[:, columns].astype(np.float32)
