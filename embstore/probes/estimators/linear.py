"""Linear probes in closed form, cheap enough to be tuned on held-out training speakers."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from sklearn.preprocessing import StandardScaler

from embstore.compute.stopping import stop_if_abandoned
from embstore.probes.design.folds import Split
from embstore.probes.estimators.fit import Targets

Floats = NDArray[np.float64]

_JITTER = 1e-8
"""Keeps a matrix with repeated rows or columns positive definite."""


def standardised(train: NDArray[np.floating], test: NDArray[np.floating]) -> tuple[Floats, Floats]:
    """By the training tokens, and rotated into no more columns than there are of those."""
    scaler = StandardScaler(copy=False)
    seen = scaler.fit_transform(train.astype(np.float64))
    unseen = scaler.transform(test.astype(np.float64))
    if seen.shape[1] <= len(seen):
        return seen, unseen
    return coordinates(seen @ seen.T, unseen @ seen.T)


def coordinates(train: Floats, test: Floats) -> tuple[Floats, Floats]:
    """Vectors that have these products with the training tokens."""
    jitter = _JITTER * max(1, train.diagonal().max()) * np.eye(len(train))
    factor = linalg.cholesky(train + jitter, lower=True)
    return factor, linalg.solve_triangular(factor, test.T, lower=True).T


def predictions(train: Floats, labels: Targets, test: Floats, penalties: Floats) -> Floats:
    """(setting, token), where each setting is a row of `penalties` with one for every column.

    Numbers get ridge regression, and classes discriminant analysis with equal priors.
    """
    centre = train.mean(axis=0)
    train, test = train - centre, test - centre
    if is_number := labels.dtype.kind == "f":
        wanted = train.T @ (labels - labels.mean())
    else:
        classes, members = np.unique(labels, return_inverse=True)
        means = np.stack([train[labels == each].mean(axis=0) for each in classes])
        train, wanted = train - means[members], means.T
    products, rows = train.T @ train, []
    for penalty in penalties:
        stop_if_abandoned()
        penalised = products + np.diag(penalty + _JITTER * len(train))
        weights = linalg.cho_solve(linalg.cho_factor(penalised, check_finite=False), wanted)
        if is_number:
            rows.append(labels.mean() + test @ weights)
        else:
            rows.append(classes[(test @ weights - (wanted * weights).sum(0) / 2).argmax(1)])
    return np.array(rows, np.float64)


def held_out_errors(
    train: Floats, labels: Targets, inner: Sequence[Split], penalties: Floats
) -> Floats:
    """Each setting's mean squared error, or its error rate with all classes weighted alike."""
    guesses = np.hstack(
        [predictions(train[s.train], labels[s.train], train[s.test], penalties) for s in inner]
    )
    truth = np.concatenate([labels[split.test] for split in inner])
    if labels.dtype.kind == "f":
        return np.asarray(((guesses - truth) ** 2).mean(axis=1))
    classes = truth.astype(np.int64)
    return np.average(guesses != classes, axis=1, weights=1 / np.bincount(classes)[classes])
