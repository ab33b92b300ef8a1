"""What a classifier is given and what it returns."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from embstore.schemas.grid import Integers


@dataclass(frozen=True)
class Fit:
    """One fold for a stack of layers, each of which gets a classifier of its own."""

    train: NDArray[np.float32]
    """(layer, token, feature)"""
    labels: Integers
    """Classes from 0, every one of them present."""
    test: NDArray[np.float32]
    seed: int
    device: str


@dataclass(frozen=True)
class Outcome:
    predicted: Integers
    """(layer, token)"""
    converged: list[bool]
