"""Pooled vectors, each read once for all the probes that use it and kept only while they do."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from embstore.probes.folds import Mask
from embstore.probes.plan import Probe
from embstore.probes.views import Side, distinct_spans, span_rows
from embstore.schemas.grid import Integers
from embstore.schemas.layers import Layer
from embstore.store.reader import Store

_Key = tuple[str, str, int, tuple[Layer, ...]]


@dataclass(frozen=True)
class Vectors:
    """What one side of a probe sees."""

    values: dict[Layer, NDArray[np.float32]]
    """(span, feature)"""
    spans: Integers
    """The span of each of the design's tokens. Tokens that are not on this side have none."""
    defined: Mask
    """False for a token that is not on this side, or that has an undefined value."""

    def take(self, layers: Sequence[Layer], tokens: Mask) -> NDArray[np.float32]:
        """(layer, token, feature)"""
        return np.stack([self.values[layer][self.spans[tokens]] for layer in layers])


class VectorSource:
    def __init__(self, store: Store, probes: Sequence[Probe]) -> None:
        self._store = store
        self._sides: dict[_Key, list[Side]] = defaultdict(list)
        for probe in probes:
            for side in probe.view.sides:
                self._sides[_key(probe, side)].append(side)
        self._uses_left = Counter({key: len(sides) for key, sides in self._sides.items()})
        self._held: dict[_Key, tuple[pl.DataFrame, dict[Layer, NDArray[np.float32]]]] = {}

    @staticmethod
    def order(probe: Probe) -> tuple[object, ...]:
        """Probes sorted by this hold few windows at a time."""
        sides = probe.view.test, probe.view.train
        return probe.model, *((side.shift_ms, side.window) for side in sides)

    def take(self, probe: Probe, side: Side) -> Vectors:
        """Call this once for each side of each probe."""
        key = _key(probe, side)
        spans, values = self._held.pop(key) if key in self._held else self._pool(key)
        self._uses_left[key] -= 1
        if self._uses_left[key]:
            self._held[key] = spans, values
        positions, defined = span_rows(side, spans), side.rows.copy()
        rows = positions[side.rows]
        for layer in values.values():
            defined[side.rows] &= ~np.isnan(layer.sum(axis=1))[rows]
        return Vectors(values, positions, defined)

    def _pool(self, key: _Key) -> tuple[pl.DataFrame, dict[Layer, NDArray[np.float32]]]:
        model, window, _, layers = key
        spans = distinct_spans(self._sides[key])
        values: dict[Layer, NDArray[np.float32]] = {}
        for group in self._store.layer_groups(model, layers):
            pooled = self._store.pool(model, spans, window, layers=group).to_numpy()
            values.update(zip(group, pooled.swapaxes(0, 1), strict=True))
        return spans, values


def _key(probe: Probe, side: Side) -> _Key:
    return probe.model, side.window, side.shift_ms, tuple(probe.layers)
