"""A vector for each span and layer: a statistic of its frames, or all of them in a row."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
import xarray as xr

from embstore.probes.design.folds import Mask
from embstore.probes.design.studied_models import is_acoustic, members
from embstore.probes.estimators.contract import Matrix
from embstore.schemas.errors import InputError
from embstore.schemas.layers import Layer
from embstore.store.read.reader import Store


@dataclass(frozen=True)
class _Member:
    """One model of a join."""

    layers: dict[Layer, xr.DataArray]
    """Each is (span, feature), or (span, frame, feature) if it is to be flattened."""
    has_gaps: bool

    def values(self, layer: Layer) -> Matrix:
        pooled = self.layers[layer]
        if pooled.chunks is None:
            return pooled.to_numpy().reshape(len(pooled), -1)
        # Chunk by chunk, since Dask would hold all of them beside their concatenation.
        values = np.empty(pooled.shape, np.float32)
        edges = np.cumsum(pooled.chunks[0])[:-1]
        for block, chunk in zip(np.split(values, edges), pooled.data.blocks, strict=True):
            block[:] = chunk.compute()
        return values.reshape(len(pooled), -1)


class Features:
    """Flattened layers can take gigabytes each, so those are read only when asked for."""

    def __init__(
        self,
        store: Store,
        model: str,
        spans: pl.DataFrame,
        window: str,
        layers: Sequence[Layer],
        statistic: str = "mean",
    ) -> None:
        self.count = spans.height
        self._layers = layers
        self._members = []
        for name in members(store, model):
            arrays = lazy_arrays(store, name, spans, window, layers, statistic)
            read = (array if "frame" in array.dims else array.compute() for array in arrays)
            own = {layer: a.sel(layer=layer) for a in read for layer in a["layer"].values.tolist()}
            by_layer = dict.fromkeys(layers, own[0]) if is_acoustic(store, name) else own
            self._members.append(_Member(by_layer, store.sets(name)[0].has_gaps))

    def values(self, layer: Layer) -> Matrix:
        """(span, feature)"""
        parts = [member.values(layer) for member in self._members]
        return np.hstack(parts) if len(parts) > 1 else parts[0]

    def layer_groups(self) -> list[list[Layer]]:
        """The layers, by width."""
        groups: dict[tuple[tuple[int, ...], ...], list[Layer]] = {}
        for layer in self._layers:
            shapes = tuple(member.layers[layer].shape for member in self._members)
            groups.setdefault(shapes, []).append(layer)
        return list(groups.values())

    def defined(self) -> Mask:
        """Whether each span has every value."""
        defined = np.ones(self.count, bool)
        for member in (each for each in self._members if each.has_gaps):
            defined &= ~np.isnan(member.values(self._layers[0])).any(axis=1)
        return defined


def lazy_arrays(
    store: Store,
    name: str,
    spans: pl.DataFrame,
    window: str,
    layers: Sequence[Layer],
    statistic: str,
) -> list[xr.DataArray]:
    """This reads no features, but refuses a window or layer that has none."""
    own: Sequence[Layer] = [0] if is_acoustic(store, name) else layers
    if statistic != "frames" or store.sets(name)[0].has_gaps:
        # Undefined frames leave no vector of one length, so their defined ones are averaged.
        statistic = "mean" if statistic == "frames" else statistic
        groups = store.layer_groups(name, own)
        return [store.pool(name, spans, window, layers=g, statistic=statistic) for g in groups]
    arrays = [store.pool(name, spans, window, layers=[k], statistic=statistic) for k in own]
    for counts in (np.unique(array["frames"]) for array in arrays):
        if len(counts) > 1:
            raise InputError(
                f"To be laid in a row, every token needs equally many frames, and {window} has "
                f"{counts[0]} to {counts[-1]} in {name}. Use clips padded to one length, as in "
                "MODEL:clips2000, and leave out longer tokens."
            )
    return arrays
