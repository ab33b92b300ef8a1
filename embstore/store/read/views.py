"""The lazy xarray views that a store returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import xarray as xr
from numpy.typing import NDArray

from embstore.inputs.sheets import flattened
from embstore.schemas.errors import InputError
from embstore.schemas.layers import Layer, format_layers
from embstore.schemas.window import RULES, Window
from embstore.store.format.statistics import Statistic
from embstore.store.read.lazy import lazy
from embstore.store.read.placement import Placement
from embstore.store.read.pooling import Pooling
from embstore.store.read.sources import FrameRows, Layered


def hidden_view(
    placements: Sequence[Placement], span: pl.DataFrame, layers: list[Layer]
) -> xr.DataArray:
    feature_set = placements[0].array.feature_set
    require_one_grid(placements, layers)
    frames = np.arange(placements[0].frames.count.item())
    parts = [FrameRows(each.array, each.starts + frames) for each in placements]
    times = feature_set.grid.times(span["origin"].item(), len(frames))
    return xr.DataArray(
        lazy(Layered.of(parts, placements, layers), axes=(1, 0, 2)),
        dims=("layer", "time", "feature"),
        coords={
            "layer": _labels(layers),
            "time": ("time", times, {"units": "s"}),
            **_feature_coordinate(placements),
        },
        name=feature_set.name,
        attrs={"utterance": span["token"].item()},
    )


@dataclass(frozen=True)
class Selection:
    """The frames that a token table's windows take, and the statistic wanted of them."""

    placements: Sequence[Placement]
    tokens: pl.DataFrame
    window: Window
    layers: list[Layer]
    statistic: Statistic

    @property
    def model(self) -> str:
        return self.placements[0].array.feature_set.name

    @property
    def feature_names(self) -> list[str]:
        feature_set = self.placements[0].array.feature_set
        numbered = (f"feature_{number}" for number in range(feature_set.features))
        return list(feature_set.feature_names or numbered)

    @cached_property
    def poolings(self) -> list[Pooling]:
        longest = max(int(each.frames.count.max(initial=0)) for each in self.placements)
        poolings = []
        for each in self.placements:
            starts, counts = each.starts, each.frames.count
            if self.statistic == "centre":
                starts, counts = starts + (counts - 1) // 2, np.ones_like(counts)
            poolings.append(Pooling(each.array, starts, counts, self.statistic, longest))
        return poolings

    def labelled(self) -> xr.DataArray:
        """The whole view, with the tokens' columns. One that has a name of ours gets `own_`."""
        view, coordinates = self.view(), {}
        ours = {*view.dims, *view.coords}
        for column in flattened(self.tokens.drop("token")):
            name = column.name
            while name in ours or (name != column.name and name in self.tokens):
                name = f"own_{name}"
            coordinates[name] = _variable(("token",), column.to_numpy())
        return view.assign_coords(coordinates)

    def view(self, rows: slice = slice(None)) -> xr.DataArray:
        """The lazy result for some of the tokens, which costs nothing for the others."""
        parts = [pooling.take(rows) for pooling in self.poolings]
        frame = ["frame"] if self.statistic == "frames" else []
        view = xr.DataArray(
            lazy(Layered.of(parts, self.placements, self.layers)),
            dims=("token", "layer", *frame, "feature"),
            coords={
                "token": self.tokens["token"][rows].to_numpy(),
                "layer": _labels(self.layers),
                **_feature_coordinate(self.placements),
            },
            name=self.model,
            attrs={"window": self.window.text, "statistic": self.statistic},
        )
        # The constructor would copy each token's rule, one by one.
        return view.assign_coords(_frame_coordinates(self.placements, self.layers, rows))


def require_one_grid(placements: Sequence[Placement], layers: list[Layer]) -> None:
    if not _share_a_grid(placements):
        raise InputError(
            f"Layers {format_layers(layers)} of {placements[0].array.feature_set.name} have frames "
            "at different times. Ask for one convolution at a time, with layers=."
        )


def _share_a_grid(placements: Sequence[Placement]) -> bool:
    return len({placement.array.feature_set.grid for placement in placements}) == 1


def _feature_coordinate(placements: Sequence[Placement]) -> dict[str, Any]:
    names = placements[0].array.feature_set.feature_names
    return {"feature": list(names)} if names else {}


def _labels(layers: list[Layer]) -> NDArray[Any]:
    return np.array(layers, object if any(isinstance(layer, str) for layer in layers) else int)


def _frame_coordinates(
    placements: Sequence[Placement], layers: list[Layer], rows: slice
) -> dict[str, Any]:
    """For each token, and for each layer too where their frames differ."""
    by_layer = {layer: placement.frames for placement in placements for layer in placement.layers}
    frames = (by_layer[layer] for layer in layers)
    chosen = [(each.first[rows], each.count[rows], each.rule[rows]) for each in frames]
    shared = _share_a_grid(placements)
    first, count, rule = chosen[0] if shared else np.stack(chosen, axis=-1)
    dims = ("token",) if shared else ("token", "layer")
    return {
        "first_frame": (dims, first),
        "frames": (dims, count),
        "rule": _variable(dims, np.array(RULES, object)[rule]),
    }


def _variable(dims: tuple[str, ...], values: NDArray[Any]) -> xr.Variable[Any, Any]:
    """xarray would pass text through pandas, which takes longer than finding the frames."""
    return xr.Variable(dims, values, fastpath=values.dtype == object)
