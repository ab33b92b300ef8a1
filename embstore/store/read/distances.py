"""Distances between tokens, from large matrix products. See docs/distances.md."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Literal, Self, cast, get_args

import numpy as np
from numpy.typing import NDArray

from embstore.schemas.errors import InputError, listing
from embstore.schemas.grid import Integers
from embstore.store.format.statistics import Floats
from embstore.store.read.array import runs

Metric = Literal["cosine", "euclidean", "dtw"]

MAX_WARPED_FRAMES = 10_000
"""Of one token."""

_BLOCK_VECTORS = 1024
_NARROW = 64
"""With fewer features float64 costs little, and vectors can be opposite, which blurs an angle."""
_NEAR = 1e-3
"""A squared distance under this share of the squared lengths is lost in the product's rounding."""


def parse_metric(name: str) -> Metric:
    if name not in get_args(Metric):
        raise InputError(f'There is no metric "{name}". There are {listing(get_args(Metric))}.')
    return cast(Metric, name)


@dataclass(frozen=True)
class Points:
    """Tokens in one layer, ready to be compared: a vector for each, or for "dtw" its frames.

    Every metric follows from squared Euclidean distances, of unit vectors unless it is that one.
    """

    metric: Metric
    vectors: NDArray[Any]
    """Less the `origin`."""
    squares: NDArray[Any]
    """Their squared lengths."""
    edges: Integers
    """Where each token's vectors start, and the last one's end."""
    origin: NDArray[Any]
    """Amid them, so that what they all share does not round their differences away."""

    @classmethod
    def of(
        cls,
        values: Floats,
        metric: Metric,
        counts: Integers | None = None,
        *,
        beside: Points | None = None,
    ) -> Self:
        """`counts` are each token's frames. They can be compared with the points `beside`."""
        edges = np.arange(len(values) + 1) if counts is None else np.append(0, counts.cumsum())
        values = np.asarray(values, np.float64 if values.shape[1] < _NARROW else np.float32)
        if metric == "dtw" and not (defined := ~np.isnan(_squares(values))).all():
            values, edges = values[defined], np.append(0, defined.cumsum())[edges]
        if metric == "euclidean":
            vectors, is_zero = values.copy(), np.zeros(len(values), bool)
        else:
            lengths = np.sqrt(_squares(values))
            is_zero = lengths == 0
            vectors = values * (1 / (lengths + is_zero))[:, None]
        some = np.nan_to_num(vectors[:: 1 + len(vectors) // 64])
        origin = some.sum(axis=0) / max(1, len(some)) if beside is None else beside.origin
        vectors -= origin
        # A vector of zeros has no direction. With this it is at right angles to all.
        return cls(metric, vectors, _squares(vectors) + is_zero, edges, origin)

    def __len__(self) -> int:
        return len(self.edges) - 1

    def __getitem__(self, tokens: slice | Integers) -> Self:
        starts, counts = self.edges[:-1][tokens], self.edges[1:][tokens] - self.edges[:-1][tokens]
        edges = np.append(0, counts.cumsum())
        if isinstance(tokens, slice) and len(starts):
            rows: slice | Integers = slice(starts[0], starts[0] + edges[-1])
        else:
            rows = np.arange(edges[-1]) + (starts - edges[:-1]).repeat(counts)
        return replace(self, vectors=self.vectors[rows], squares=self.squares[rows], edges=edges)

    @property
    def counts(self) -> Integers:
        return np.diff(self.edges)

    @property
    def defined(self) -> NDArray[np.bool_]:
        """A token of formants can lack a value. Its distances are NaN."""
        return self.counts > 0 if self.metric == "dtw" else ~np.isnan(self.squares)

    def to(self, other: Points) -> Floats:
        """(token, token of the other). With itself, each distance is computed once."""
        if len(self.vectors) * len(other.vectors) <= _BLOCK_VECTORS**2:
            return _block(self, other)
        distances = np.empty((len(self), len(other)), np.float32)
        mine = self._blocks(len(other.vectors))
        theirs = mine if other is self else other._blocks(len(self.vectors))
        for (rows, a), (columns, b) in product(mine, theirs):
            if other is self and rows.start > columns.start:
                distances[rows, columns] = distances[columns, rows].T
            else:
                distances[rows, columns] = _block(a, b)
        return distances

    def _blocks(self, against: int) -> list[tuple[slice, Self]]:
        size = max(_BLOCK_VECTORS, _BLOCK_VECTORS**2 // against)
        return [(tokens, self[tokens]) for tokens in runs(self.counts, size)]


def pooled_distances(a: Floats, b: Floats, metric: Metric = "cosine") -> Floats:
    """(row of a, row of b)"""
    first = Points.of(a, metric)
    return first.to(Points.of(b, metric, beside=first))


def _block(a: Points, b: Points) -> Floats:
    squared = a.vectors @ b.vectors.T
    squared *= -2
    squared += a.squares[:, None]
    squared += b.squares
    near = np.flatnonzero(squared < _NEAR * a.squares[:, None])
    for start in range(0, len(near), _BLOCK_VECTORS):
        rows, columns = np.divmod(near[start : start + _BLOCK_VECTORS], len(b.vectors))
        squared[rows, columns] = _squares(a.vectors[rows] - b.vectors[columns])
    if a.metric == "cosine":
        squared /= 2
        return np.asarray(squared, np.float32)
    lengths = np.sqrt(squared, out=squared)
    if a.metric == "euclidean":
        return np.asarray(lengths, np.float32)

    from embstore.store.read.warping import warp

    lengths /= 2
    half_angles = np.arcsin(np.minimum(lengths, 1, out=lengths), out=lengths)
    return warp(half_angles, a.edges, b.edges, a is b) * np.float32(2 / np.pi)


def _squares(vectors: NDArray[Any]) -> NDArray[Any]:
    return cast(NDArray[Any], np.vecdot(vectors, vectors))
