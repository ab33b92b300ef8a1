"""The tokens nearest to some given ones: exact, and a batch at a time."""

import numpy as np
from numpy.typing import NDArray

from embstore.schemas.grid import Integers
from embstore.store.format.statistics import Floats
from embstore.store.read.distances import Metric, Points

_BATCH_TOKENS = 2048
_ROUNDING = 2e-4
"""More than a float32 product can be off by, as a share of its vectors' lengths."""


def nearest(
    queries: Floats,
    vectors: Floats,
    top: int = 20,
    metric: Metric = "cosine",
    allowed: NDArray[np.bool_] | None = None,
) -> tuple[Integers, Floats]:
    """Rows of `vectors` and their distances, as (query, rank).

    `allowed` is (token) or (query, token). A rank that no token fills has the distance inf.
    """
    found, rows = Neighbours(queries, None, metric, top), np.arange(len(vectors))
    allowed = np.ones(len(rows), bool) if allowed is None else allowed
    for start in range(0, len(rows), _BATCH_TOKENS):
        batch = slice(start, start + _BATCH_TOKENS)
        found.add(rows[batch], vectors[batch], None, allowed[..., batch])
    return found.rows, found.distances


class Neighbours:
    """The nearest so far, as (query, rank). Of equally near tokens the earlier row comes first."""

    def __init__(self, queries: Floats, counts: Integers | None, metric: Metric, top: int) -> None:
        self._queries, self._points, self._top = queries, Points.of(queries, metric, counts), top
        self.rows: Integers = np.empty((len(self._points), 0), np.int64)
        self.distances: Floats = np.empty((len(self._points), 0), np.float32)

    def add(
        self, rows: Integers, vectors: Floats, counts: Integers | None, allowed: NDArray[np.bool_]
    ) -> None:
        """`counts` are the tokens' frames, unless they are pooled."""
        if counts is None and len(rows) > (few := 16 * self._top) and not self.rows.size:
            for part in (slice(few), slice(few, None)):  # The first set the bar for the rest.
                self.add(rows[part], vectors[part], None, allowed[..., part])
            return
        if counts is None and self.rows.shape[1] == self._top:
            hopeful = self._could_be_nearer(vectors)
            rows, vectors, allowed = rows[hopeful], vectors[hopeful], allowed[..., hopeful]
        own = self._points
        distances = own.to(Points.of(vectors, own.metric, counts, beside=own))
        distances[np.isnan(distances) | ~allowed] = np.inf
        distances, new = np.hstack([self.distances, distances]), np.tile(rows, (len(own), 1))
        # The bits of a float that is not negative sort as it does, and the row breaks ties.
        keys = distances.view(np.int32).astype(np.int64) << 32 | np.hstack([self.rows, new])
        if keys.shape[1] > self._top:
            keys = np.partition(keys, self._top - 1)[:, : self._top]
        keys.sort()
        self.rows, self.distances = (
            keys & 0xFFFFFFFF,
            (keys >> 32).astype(np.int32).view(np.float32),
        )

    def _could_be_nearer(self, vectors: Floats) -> Integers:
        """By a rough distance, which takes a third of the time of the exact one."""
        queries, farthest = self._queries, self.distances[:, -1:]
        # For a few queries, BLAS's threads would only take the cores from those that read.
        products = np.einsum("qf,tf->qt", queries, vectors, optimize=len(queries) > 4)
        mine, theirs = np.vecdot(queries, queries)[:, None], np.vecdot(vectors, vectors)
        if self._points.metric == "euclidean":
            is_near = (1 - _ROUNDING) * (mine + theirs) - 2 * products <= farthest**2
        else:
            is_near = products >= (1 - farthest.clip(max=2) - _ROUNDING) * np.sqrt(mine * theirs)
        return np.flatnonzero(is_near.any(axis=0))
