"""The tokens nearest to some given ones: exact, and a batch at a time."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from embstore.schemas.grid import Integers
from embstore.store.format.statistics import Floats
from embstore.store.read.distances import Metric, Points

_BATCH_TOKENS = 2048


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
    given = Points.of(queries, metric)
    found = Neighbours(len(given), top)
    for start in range(0, len(vectors), _BATCH_TOKENS):
        rows = slice(start, start + _BATCH_TOKENS)
        distances = given.to(Points.of(vectors[rows], metric, beside=given))
        if allowed is not None:
            distances = np.where(allowed[..., rows], distances, np.inf)
        found.add(range(len(vectors))[rows], distances)
    return found.rows, found.distances


class Neighbours:
    """The nearest so far, as (query, rank). Of equally near tokens the earlier row comes first."""

    def __init__(self, queries: int, top: int) -> None:
        self.rows: Integers = np.empty((queries, 0), np.int64)
        self.distances: Floats = np.empty((queries, 0), np.float32)
        self._top = top

    def add(self, rows: Iterable[int], distances: Floats) -> None:
        """`distances` is (query, row)."""
        distances = np.hstack([self.distances, np.where(np.isnan(distances), np.inf, distances)])
        new = np.tile(np.fromiter(rows, np.int64), (len(distances), 1))
        # The bits of a float that is not negative sort as it does, and the row breaks ties.
        keys = distances.view(np.int32).astype(np.int64) << 32 | np.hstack([self.rows, new])
        if keys.shape[1] > self._top:
            keys = np.partition(keys, self._top - 1)[:, : self._top]
        keys.sort()
        self.rows, self.distances = (
            keys & 0xFFFFFFFF,
            (keys >> 32).astype(np.int32).view(np.float32),
        )
