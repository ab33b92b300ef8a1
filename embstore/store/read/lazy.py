"""Dask arrays of which a selection reads only what it selects."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol, Self

import dask.array as da
import numpy as np
from dask.core import flatten

from embstore.schemas.grid import Integers
from embstore.store.format.statistics import Floats
from embstore.store.read.array import runs

_TASK_BYTES = 512 * 2**20
"""The most that a task costs. Each makes one chunk of the result."""


class Source(Protocol):
    """An unread array of (item, layer, ...), whose items are tokens or frames."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def costs(self) -> Integers:
        """Of each item, in bytes."""

    def take(self, items: Integers, layers: Integers) -> Source: ...

    def compute(self) -> Floats: ...


@dataclass(frozen=True)
class _Picked:
    """A part of a source."""

    source: Source
    axes: tuple[int, ...]
    """The source's, in the order shown, less those of which a single place was picked."""
    picks: tuple[Integers, ...]
    """The places along each axis of the source."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(self.picks[axis]) for axis in self.axes)

    def narrowed(self, key: Any) -> Self | None:
        """None unless the key is of numbers, slices and one list, which mean the same to Dask."""
        keys = list(key) if isinstance(key, tuple) else [key]
        rest = [slice(None)] * (len(self.axes) - sum(each is not ... for each in keys))
        place = next((at for at, each in enumerate(keys) if each is ...), len(keys))
        keys[place : place + 1] = rest
        lists = [each for each in keys if not isinstance(each, int | np.integer | slice)]
        is_flat = all(isinstance(each, list | np.ndarray) and np.ndim(each) == 1 for each in lists)
        if len(keys) != len(self.axes) or len(lists) > 1 or not is_flat:
            return None
        picks = list(self.picks)
        for axis, each in zip(self.axes, keys, strict=True):
            picks[axis] = picks[axis][each]
        axes = tuple(axis for axis in self.axes if picks[axis].ndim)
        return replace(self, axes=axes, picks=tuple(map(np.atleast_1d, picks)))

    def tasks(self) -> list[tuple[int, Callable[[], Floats]]]:
        """Each with its number of items. They carry no more of the source than they read."""
        if not all(self.shape):
            return [(len(self.picks[0]), partial[Floats](np.empty, self.shape, np.float32))]
        whole = self.source.take(*self.picks[:2])
        items, layers = map(np.arange, whole.shape[:2])
        parts = [whole]
        if len(edges := runs(whole.costs, _TASK_BYTES)) > 1:
            parts = [whole.take(items[each], layers) for each in edges]
        return [(each.shape[0], partial(_read, each, self.axes, self.picks[2:])) for each in parts]


def _read(source: Source, axes: tuple[int, ...], picks: tuple[Integers, ...]) -> Floats:
    values = source.compute()
    for axis, places in enumerate(picks, 2):
        if not np.array_equal(places, np.arange(values.shape[axis])):
            values = values.take(places, axis)
    single = [axis for axis in range(values.ndim) if axis not in axes]
    return values.transpose(*axes, *single).reshape([values.shape[axis] for axis in axes])


def lazy(source: Source, axes: tuple[int, ...] | None = None) -> da.Array:
    """With the source's axes in this order."""
    picks = tuple(map(np.arange, source.shape))
    return _array(_Picked(source, axes or tuple(range(len(picks))), picks))


def _array(picked: _Picked) -> da.Array:
    name, axes = f"embstore-{secrets.token_hex(16)}", picked.axes
    lengths, tasks = zip(*picked.tasks(), strict=True)
    graph = {
        (name, *(0 if axis else number for axis in axes)): (task,)
        for number, task in enumerate(tasks)
    }
    chunks = tuple((len(picked.picks[axis]),) if axis else lengths for axis in axes)
    array = _Selectable(graph, name, chunks, meta=np.empty((0,) * len(axes), np.float32))  # type: ignore[no-untyped-call]
    array.picked = {name: picked}
    return array


class _Selectable(da.Array):
    """Dask would compute a whole chunk and then cut it. This cuts what the chunk is made from."""

    picked: dict[str, _Picked]
    """Under its name, which changes once it is assigned to."""

    def __getitem__(self, key: Any) -> Any:
        if self.name in self.picked and (picked := self.picked[self.name].narrowed(key)):
            return _array(picked)
        return super().__getitem__(key)  # type: ignore[no-untyped-call]

    def transpose(self, *axes: Any) -> Any:
        plain = super().transpose(*axes)  # type: ignore[no-untyped-call]
        if self.name not in self.picked:
            return plain
        picked = self.picked[self.name]
        order = np.arange(self.ndim)[np.ravel(axes)] if axes else np.arange(self.ndim)[::-1]
        return _array(replace(picked, axes=tuple(picked.axes[each] for each in order)))

    def __reduce__(self) -> Any:
        if self.name in self.picked:
            return _array, (self.picked[self.name],)
        return super().__reduce__()  # type: ignore[no-untyped-call]

    def __dask_postcompute__(self) -> Any:
        """Dask copies a lone chunk in case its graph holds it. This one is made anew each time."""
        if self.npartitions == 1:
            return _only_chunk, ()
        return super().__dask_postcompute__()  # type: ignore[no-untyped-call]


def _only_chunk(nested: list[Any]) -> Any:
    return next(flatten(nested))
