"""Logistic regression for two classes on sparse terms.

A study makes thousands of small fits, and scikit-learn would take several times as long over each.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse, special

from embstore.compute.stopping import stop_if_abandoned
from embstore.probes.estimators.contract import Floats
from embstore.probes.estimators.linear import Linear
from embstore.schemas.grid import Integers

_MAX_STEPS = 100
_GRADIENT_TOLERANCE = 0.01
"""Of the loss summed over tokens, so that a rare word is fitted as closely in a large sample."""
_STEP_TOLERANCE = 0.1
"""The share of the gradient that one of Newton's steps may leave unanswered."""


def binomial(
    table: sparse.csr_array, classes: Integers, penalty: float, start: Linear | None = None
) -> Linear:
    """As `LogisticRegression(alpha=penalty, class_weight="balanced")`, by Newton's method.

    The bias is a term, and is penalised like the others.
    """
    shares, signs = len(classes) / 2 / np.bincount(classes)[classes], 2.0 * classes - 1
    transposed = table.T

    def odds_of(weights: Floats) -> Floats:
        return np.asarray(table @ weights[:-1] + weights[-1])

    def by_term(values: Floats) -> Floats:
        return np.concatenate([transposed @ values, [values.sum()]])

    def loss(weights: Floats, odds: Floats) -> float:
        return float(penalty * (weights @ weights) / 2 - shares @ special.log_expit(signs * odds))

    weights = np.zeros(table.shape[1] + 1)
    if start is not None:
        weights[:-1], weights[-1] = start.weights[:, 1], start.bias[1]
    odds = odds_of(weights)
    for _ in range(_MAX_STEPS):
        stop_if_abandoned()
        chances = special.expit(odds)
        gradient = by_term(shares * (chances - classes)) + penalty * weights
        if np.abs(gradient).max() < _GRADIENT_TOLERANCE:
            break
        bends = shares * chances * (1 - chances)
        step = _solved(lambda v: by_term(bends * odds_of(v)) + penalty * v, -gradient)  # noqa: B023
        shift, before = odds_of(step), loss(weights, odds)
        while loss(weights + step, odds + shift) > before:
            step, shift = step / 2, shift / 2
        weights, odds = weights + step, odds + shift
    both = np.stack([0 * weights, weights], axis=1)
    return Linear(both[:-1], both[-1])


def _solved(times_hessian: Callable[[Floats], Floats], wanted: Floats) -> Floats:
    """By conjugate gradients. SciPy's would take longer to set up than to run."""
    solution, rest, direction = np.zeros_like(wanted), wanted, wanted
    size = rest @ rest
    enough = _STEP_TOLERANCE**2 * size
    while size > enough:
        bent = times_hessian(direction)
        length = size / (direction @ bent)
        solution, rest = solution + length * direction, rest - length * bent
        size, earlier = rest @ rest, size
        direction = rest + size / earlier * direction
    return solution
