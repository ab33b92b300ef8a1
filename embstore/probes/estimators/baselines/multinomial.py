"""Logistic regression for many classes on sparse terms, which scikit-learn takes minutes over."""

from collections import deque

import numpy as np
from scipy import sparse

from embstore.compute.stopping import stop_if_abandoned
from embstore.probes.estimators.contract import Matrix
from embstore.probes.estimators.linear import Linear
from embstore.schemas.grid import Integers

_MAX_STEPS = 200
_MEMORY = 5
_TOLERANCE = 1e-3
"""Of the loss for each token: it stops when a step promises less."""


def multinomial(
    table: sparse.csr_array, classes: Integers, penalty: float, start: Linear | None = None
) -> Linear:
    """As `LogisticRegression(alpha=penalty, class_weight="balanced")`, by L-BFGS in float32.

    Scaling each step by the Hessian's diagonal puts rare and common terms on one footing.
    """
    sizes, rows = np.bincount(classes), np.arange(len(classes))
    shares = (len(classes) / len(sizes) / sizes[classes]).astype(np.float32)
    terms = sparse.hstack([table, np.ones((len(rows), 1))], format="csr", dtype=np.float32)
    weighted = sparse.csr_array(terms.multiply(shares[:, None]).T)
    squares = sparse.csr_array(weighted.multiply(terms.T))
    penalties = np.append(np.full(table.shape[1], penalty), 0).astype(np.float32)[:, None]

    def tried(weights: Matrix, odds: Matrix) -> tuple[float, Matrix]:
        """The loss, and the chances, which are written over the odds."""
        odds -= odds.max(axis=1, keepdims=True)
        own, chances = odds[rows, classes], np.exp(odds, out=odds)
        totals = chances.sum(axis=1)
        loss = shares @ (np.log(totals) - own)
        loss += penalty * np.vdot(weights[:-1], weights[:-1]) / 2
        return float(loss), np.divide(chances, totals[:, None], out=chances)

    weights: Matrix = np.zeros((terms.shape[1], len(sizes)), np.float32)
    if start is not None and start.weights.shape == weights[:-1].shape:
        weights[:-1], weights[-1] = start.weights, start.bias
    odds = terms @ weights
    loss, chances = tried(weights, odds.copy())
    history: deque[tuple[Matrix, Matrix]] = deque(maxlen=_MEMORY)
    moved: Matrix = weights
    before: Matrix = weights
    for number in range(_MAX_STEPS):
        stop_if_abandoned()
        if number % _MEMORY == 0:
            scale = 1 / (squares @ (chances * (1 - chances)) + penalty)
        chances[rows, classes] -= 1
        gradient = weighted @ chances + penalties * weights
        if number and np.vdot(moved, change := gradient - before) > 0:
            history.append((moved, change))
        moved, before = _direction(gradient, scale, history), gradient
        promised, shift = -float(np.vdot(gradient, moved)), terms @ moved
        if history and promised < _TOLERANCE * len(rows):
            break
        for _ in range(20):
            lower, chances = tried(weights + moved, odds + shift)
            if lower < loss:
                break
            moved, shift = moved / np.float32(3), shift / 3
        else:
            break
        weights, loss = weights + moved, lower
        odds += shift
    return Linear(weights[:-1].astype(np.float64), weights[-1].astype(np.float64))


def _direction(gradient: Matrix, scale: Matrix, history: deque[tuple[Matrix, Matrix]]) -> Matrix:
    direction, factors = -gradient, []
    for moved, change in reversed(history):
        curvature = np.vdot(moved, change)
        factors.append((factor := np.vdot(moved, direction) / curvature, curvature))
        direction -= factor * change
    direction *= scale
    if history:
        direction *= factors[0][1] / np.vdot(history[-1][1], scale * history[-1][1])
    for (moved, change), (factor, curvature) in zip(history, reversed(factors), strict=True):
        direction += (factor - np.vdot(change, direction) / curvature) * moved
    return direction
