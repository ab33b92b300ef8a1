"""All that a kernel method needs of vectors, however wide they are."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from embstore.compute.stopping import stop_if_abandoned
from embstore.schemas.grid import Integers

_BLOCK_BYTES = 2**26
_SMALL_BYTES = 2**28
_NARROW = 4
"""Vectors are narrow if there are this many tokens for each feature."""


@dataclass(frozen=True)
class Gram:
    """Products of vectors, in float64, since distances are differences of these."""

    matrix: NDArray[np.float64] | None
    """(token, token). It is not kept if it is large and the vectors are narrow."""
    vectors: NDArray[np.floating] | None
    """They are not kept if they have more features than there are tokens."""
    squares: NDArray[np.float64]
    """Each token's product with itself."""
    sums: NDArray[np.float64]
    """Of each token's features."""
    features: int
    places: Integers
    """Each token's row in `matrix` or `vectors`, so that `take` copies neither."""

    @classmethod
    def of(cls, vectors: NDArray[np.floating], device: str = "cpu") -> Self:
        tokens, features = vectors.shape
        sums = vectors.sum(axis=1, dtype=np.float64)
        if 8 * tokens**2 > _SMALL_BYTES and _NARROW * features <= tokens:
            squares = np.einsum("tf,tf->t", vectors, vectors, dtype=np.float64)
            return cls(None, vectors, squares, sums, features, np.arange(tokens))
        matrix = _matrix(vectors, device)
        kept = vectors if features <= tokens else None
        return cls(matrix, kept, matrix.diagonal().copy(), sums, features, np.arange(tokens))

    def take(self, tokens: Integers) -> Self:
        return replace(
            self, squares=self.squares[tokens], sums=self.sums[tokens], places=self.places[tokens]
        )

    def vectors_of(self, tokens: Integers) -> NDArray[np.float64]:
        assert self.vectors is not None
        return self.vectors[self.places[tokens]].astype(np.float64)

    def products(self, rows: Integers, columns: Integers) -> NDArray[np.float64]:
        """A new array, which is all the memory that this takes beside some blocks."""
        products = np.empty((len(rows), len(columns)))
        if self.matrix is None:
            right = self.vectors_of(columns).T
            for block in blocks(*products.shape):
                np.matmul(self.vectors_of(rows[block]), right, out=products[block])
        else:
            for block in blocks(*products.shape):
                products[block] = self.matrix[
                    np.ix_(self.places[rows[block]], self.places[columns])
                ]
        return products

    def variance(self, tokens: Integers) -> float:
        """Of all the values of these tokens together."""
        count = len(tokens) * self.features
        mean = self.sums[tokens].sum() / count
        return float(self.squares[tokens].sum() / count - mean**2)


def blocks(rows: int, width: int) -> Iterator[slice]:
    """A few rows of float64 at a time, which bounds temporary arrays and the wait for Ctrl-C."""
    step = max(1, _BLOCK_BYTES // (8 * max(1, width)))
    for first in range(0, rows, step):
        stop_if_abandoned()
        yield slice(first, first + step)


def _matrix(vectors: NDArray[np.floating], device: str) -> NDArray[np.float64]:
    import torch  # Planning a study needs this module, and torch takes a second to import.

    tokens, features = vectors.shape
    matrix = torch.zeros(tokens, tokens, dtype=torch.float64, device=device)
    for some in blocks(features, tokens):
        columns = torch.from_numpy(vectors[:, some]).to(device).double()
        for rows in blocks(tokens, tokens):
            matrix[rows].addmm_(columns[rows], columns.T)
    return matrix.cpu().numpy()
