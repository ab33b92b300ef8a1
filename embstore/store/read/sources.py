"""The layers of several feature sets as one array: of windows' statistics, or of frames."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from embstore.schemas.grid import Integers
from embstore.schemas.layers import Layer
from embstore.store.format.statistics import Floats
from embstore.store.read.array import HiddenArray
from embstore.store.read.placement import Placement
from embstore.store.read.pooling import Pooling


@dataclass(frozen=True)
class FrameRows:
    """Some rows of an array. It has what `Layered` needs of a `Pooling`."""

    array: HiddenArray
    rows: Integers

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.rows), len(self.array.columns), self.array.feature_set.features

    @property
    def costs(self) -> Integers:
        return np.full(len(self.rows), 4 * self.shape[1] * self.shape[2])

    def take(self, items: Integers) -> Self:
        rows = self.rows[items]
        return replace(self, array=self.array.narrowed(rows, np.ones_like(rows)), rows=rows)

    def compute(self) -> Floats:
        return self.array.values(self.rows)


@dataclass(frozen=True)
class Layered:
    """Its layers are in the order asked for. Nothing is read before `compute`."""

    parts: Sequence[Pooling | FrameRows]
    order: Integers
    """The place of each layer among those of the parts, end to end."""

    @classmethod
    def of(
        cls,
        parts: Sequence[Pooling | FrameRows],
        placements: Sequence[Placement],
        layers: Sequence[Layer],
    ) -> Self:
        stored = [layer for placement in placements for layer in placement.layers]
        return cls(parts, np.array([stored.index(layer) for layer in layers]))

    @property
    def shape(self) -> tuple[int, ...]:
        items, _, *rest = self.parts[0].shape
        return items, len(self.order), *rest

    @property
    def costs(self) -> Integers:
        costs: Integers = np.sum([part.costs for part in self.parts], axis=0)
        return costs

    def take(self, items: Integers, layers: Integers) -> Self:
        parts, order, taken = [], np.empty_like(layers), 0
        for part, places, own in self._shares(self.order[layers]):
            array = part.array.with_columns([part.array.columns[each] for each in own])
            parts.append(replace(part, array=array).take(items))
            order[places] = taken + np.arange(len(places))
            taken += len(places)
        return type(self)(parts, order)

    def compute(self) -> Floats:
        if len(self.parts) == 1 and np.array_equal(self.order, np.arange(self.parts[0].shape[1])):
            return self.parts[0].compute()
        values = np.empty(self.shape, np.float32)
        for part, places, own in self._shares(self.order):
            values[:, places] = part.compute()[:, own]
        return values

    def _shares(self, order: Integers) -> Iterator[tuple[Pooling | FrameRows, Integers, Integers]]:
        """Each part that has some of these layers, with their places here and in it."""
        for part in self.parts:
            if len(places := np.flatnonzero((order >= 0) & (order < part.shape[1]))):
                yield part, places, order[places]
            order = order - part.shape[1]
