"""All that a kernel method needs of vectors, however wide they are."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray

from embstore.compute.stopping import stop_if_abandoned
from embstore.probes.estimators.saving import Saved
from embstore.schemas.grid import Integers

_BLOCK_BYTES = 2**26
_SMALL_BYTES = 2**28
_NARROW = 4
"""Vectors are narrow if there are this many tokens for each feature."""


@dataclass(frozen=True)
class Gram(Saved):
    """Products of vectors, in float64, since distances are differences of these."""

    matrix: NDArray[np.float64] | None
    """(token, token). It is not kept if it is large and the vectors are narrow."""
    vectors: NDArray[np.floating] | None
    """Without them, its tokens have products only with each other."""
    squares: NDArray[np.float64]
    """Each token's product with itself."""
    sums: NDArray[np.float64]
    """Of each token's features."""
    features: int
    places: Integers
    """Each token's row in `matrix` or `vectors`, so that picking tokens copies neither."""

    @classmethod
    def of(cls, vectors: NDArray[np.floating], device: str = "cpu") -> Self:
        tokens, features = vectors.shape
        if is_large(tokens) and _NARROW * features <= tokens:
            return cls.on_demand(vectors)
        try:
            matrix = _matrix(vectors, device)
        except torch.OutOfMemoryError:
            matrix = _matrix(vectors, "cpu")
        sums = vectors.sum(axis=1, dtype=np.float64)
        return cls(matrix, vectors, matrix.diagonal().copy(), sums, features, np.arange(tokens))

    @classmethod
    def on_demand(cls, vectors: NDArray[np.floating]) -> Self:
        """Without a matrix: products are worked out from the vectors when they are asked for."""
        squares = np.einsum("tf,tf->t", vectors, vectors, dtype=np.float64)
        sums = vectors.sum(axis=1, dtype=np.float64)
        return cls(None, vectors, squares, sums, vectors.shape[1], np.arange(len(vectors)))

    def __len__(self) -> int:
        return len(self.places)

    def slim(self) -> Self:
        """Without vectors that are larger than the matrix, as a layer's folds share it."""
        return replace(self, vectors=None) if self.features > len(self) else self

    def alone(self) -> Self:
        """Without the other tokens, as a fit keeps it."""
        return self if self.vectors is None else self.on_demand(self.vectors[self.places])

    def __getitem__(self, tokens: Integers | slice) -> Self:
        return replace(
            self, squares=self.squares[tokens], sums=self.sums[tokens], places=self.places[tokens]
        )

    def own_vectors(self) -> NDArray[np.float64]:
        assert self.vectors is not None
        return self.vectors[self.places].astype(np.float64)

    def products(self, others: Gram) -> NDArray[np.float64]:
        """A new array, which is all the memory that this takes beside some blocks."""
        products = np.empty((len(self), len(others)))
        if self.matrix is not None and self.matrix is others.matrix:
            for block in blocks(*products.shape):
                products[block] = self.matrix[np.ix_(self.places[block], others.places)]
        else:
            right = others.own_vectors().T
            for block in blocks(len(self), max(len(others), self.features)):
                np.matmul(self[block].own_vectors(), right, out=products[block])
        return products

    def variance(self) -> float:
        """Of all its tokens' values together."""
        count = len(self) * self.features
        return float(self.squares.sum() / count - (self.sums.sum() / count) ** 2)


def is_large(tokens: int) -> bool:
    """Whether a matrix over all pairs of this many tokens is worth avoiding."""
    return 8 * tokens**2 > _SMALL_BYTES


def as_gram(shown: Gram | NDArray[np.floating], device: str | None = None) -> Gram:
    """With a `device`, the products of vectors with each other are worked out there and kept."""
    if isinstance(shown, Gram):
        return shown
    return Gram.of(shown, device) if device else Gram.on_demand(shown)


def blocks(rows: int, width: int) -> Iterator[slice]:
    """A few rows of float64 at a time, which bounds temporary arrays and the wait for Ctrl-C."""
    step = max(1, _BLOCK_BYTES // (8 * max(1, width)))
    for first in range(0, rows, step):
        stop_if_abandoned()
        yield slice(first, first + step)


def _matrix(vectors: NDArray[np.floating], device: str) -> NDArray[np.float64]:
    tokens, features = vectors.shape
    matrix = torch.zeros(tokens, tokens, dtype=torch.float64, device=device)
    for some in blocks(features, tokens):
        columns = torch.from_numpy(vectors[:, some]).to(device).double()
        for rows in blocks(tokens, tokens):
            matrix[rows].addmm_(columns[rows], columns.T)
    return matrix.cpu().numpy()
