"""What a classifier is given and what it returns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from embstore.probes.estimators.gram import Gram

Targets = NDArray[np.int64 | np.float64]


@dataclass(frozen=True)
class Fit:
    """One fold for a stack of layers, each of which gets a classifier of its own."""

    train: NDArray[np.float32]
    """(layer, token, feature)"""
    labels: Targets
    """Classes from 0, every one of them present, or numbers with mean 0 and variance 1."""
    speakers: NDArray[np.int64]
    """Of the training tokens, for a classifier that holds some out to tune itself."""
    test: NDArray[np.float32]
    seed: int
    device: str


@dataclass(frozen=True)
class GramFit:
    """One fold for one layer, for a classifier that needs only products of vectors."""

    gram: Gram
    train: NDArray[np.int64]
    """Rows of `gram`."""
    labels: Targets
    speakers: NDArray[np.int64]
    test: NDArray[np.int64]
    seed: int


@dataclass(frozen=True)
class Outcome:
    predicted: Targets
    """(layer, token)"""
    converged: list[bool]
    chosen: Sequence[str] = ()
    """For each layer, as a JSON object, the settings that a classifier chose for itself."""
