"""Tokens on the plane in which they spread most."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh

from embstore.store.format.statistics import Floats

_BLOCK_TOKENS = 4096


class Projection(NamedTuple):
    points: Floats
    """(token, 2). NaN for a token that lacks a value."""
    shares: NDArray[np.float64]
    """Of the variance, along each axis."""


def project(vectors: Floats) -> Projection:
    """Onto the first two principal components. Each points the way of its largest loading."""
    points, shares = np.full((len(vectors), 2), np.nan, np.float32), np.zeros(2)
    rows, width = np.flatnonzero(~np.isnan(vectors.sum(axis=1))), vectors.shape[1]
    if not len(rows):
        return Projection(points, shares)
    blocks = np.array_split(rows, 1 + len(rows) // _BLOCK_TOKENS)
    mean = sum(vectors[block].sum(axis=0, dtype=np.float64) for block in blocks) / len(rows)
    origin, scatter = np.asarray(mean, np.float32), np.zeros((width, width))
    for block in blocks:
        centred = vectors[block] - origin
        scatter += centred.T @ centred
    count = min(2, width)
    variances, ascending = eigh(scatter, subset_by_index=(width - count, width - 1))
    axes = np.zeros((width, 2), np.float32)
    axes[:, :count] = ascending[:, ::-1]
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), [0, 1]])
    for block in blocks:
        points[block] = (vectors[block] - origin) @ axes
    shares[:count] = variances[::-1].clip(min=0) / (np.trace(scatter) or 1)
    return Projection(points, shares)
