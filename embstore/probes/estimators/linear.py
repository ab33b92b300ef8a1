"""Linear probes in closed form, cheap enough to be tuned on held-out training speakers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import linalg, special
from sklearn.preprocessing import StandardScaler

from embstore.compute.stopping import stop_if_abandoned
from embstore.probes.design.folds import Split, Targets
from embstore.probes.estimators.contract import Floats, Matrix, Model, Prediction

_JITTER = 1e-8
"""Keeps a matrix with repeated rows or columns positive definite."""


@dataclass(frozen=True)
class Linear(Model):
    weights: Floats
    """(feature, output). The outputs are one number, or each class's log odds."""
    bias: Floats

    @classmethod
    def of(cls, fitted: Any) -> Self:
        """From scikit-learn's ridge or logistic regression."""
        weights, bias = np.atleast_2d(fitted.coef_).T, np.atleast_1d(fitted.intercept_)
        if len(getattr(fitted, "classes_", ())) == 2:
            weights, bias = np.pad(weights, ((0, 0), (1, 0))), np.pad(bias, (1, 0))
        return cls(weights.astype(np.float64), bias.astype(np.float64))

    def values(self, inputs: Any) -> Targets:
        outputs: Floats = inputs @ self.weights + self.bias
        return outputs[:, 0] if len(self.bias) == 1 else outputs.argmax(axis=1)

    def predict(self, inputs: Any) -> Prediction:
        if len(self.bias) == 1:
            return Prediction(self.values(inputs))
        odds = inputs @ self.weights + self.bias
        return Prediction(odds.argmax(axis=1), special.softmax(odds, axis=1))


@dataclass(frozen=True)
class Basis:
    """Coordinates that suit a fit, and the way back from them to what was shown."""

    train: Floats
    origin: Floats
    back: Callable[[Floats], Floats]
    """From weights on the coordinates to weights on the inputs."""

    @classmethod
    def standardised(cls, vectors: Matrix) -> Self:
        """Rotated into no more columns than there are tokens."""
        scaler = StandardScaler(copy=False)
        seen = scaler.fit_transform(vectors.astype(np.float64))
        scale = scaler.scale_[:, None]
        if seen.shape[1] <= len(seen):
            return cls(seen, scaler.mean_, lambda weights: weights / scale)
        dual = cls.of_products(seen @ seen.T)
        return cls(dual.train, scaler.mean_, lambda weights: seen.T @ dual.back(weights) / scale)

    @classmethod
    def of_products(cls, products: Floats) -> Self:
        """The inputs are a token's products with the training tokens."""
        jitter = _JITTER * max(1, products.diagonal().max()) * np.eye(len(products))
        factor = linalg.cholesky(products + jitter, lower=True)
        return cls(factor, np.zeros(len(factor)), lambda w: linalg.solve_triangular(factor.T, w))

    def on_inputs(self, linear: Linear) -> Linear:
        """Any further weights, past those on the coordinates, stay as they are."""
        own, further = np.split(linear.weights, [self.train.shape[1]])
        weights = self.back(own)
        bias = linear.bias - self.origin @ weights
        return replace(linear, weights=np.vstack([weights, further]), bias=bias)


def solutions(train: Floats, labels: Targets, penalties: Floats) -> list[Linear]:
    """One for each row of `penalties`, which has a penalty for every column.

    Numbers get ridge regression, and classes discriminant analysis with equal priors.
    """
    centre = train.mean(axis=0)
    train = train - centre
    if is_number := labels.dtype.kind == "f":
        wanted = train.T @ (labels - labels.mean())[:, None]
    else:
        members = labels.astype(np.int64)
        present = np.bincount(members, minlength=2) > 0
        means = np.zeros((len(present), len(centre)))
        means[present] = [train[members == each].mean(axis=0) for each in np.flatnonzero(present)]
        train, wanted = train - means[members], len(train) * means.T
    products, found = train.T @ train, []
    for penalty in penalties:
        stop_if_abandoned()
        penalised = products + np.diag(penalty + _JITTER * len(train))
        weights = linalg.cho_solve(linalg.cho_factor(penalised, check_finite=False), wanted)
        bias = (
            labels.mean()
            if is_number
            else np.where(present, -(means.T * weights).sum(0) / 2, -np.inf)
        )
        found.append(Linear(weights, bias - centre @ weights))
    return found


def held_out_errors(
    train: Floats, labels: Targets, inner: Sequence[Split], penalties: Floats
) -> Floats:
    """Each setting's mean squared error, or its error rate with all classes weighted alike."""

    def guess(split: Split) -> list[Targets]:
        test = train[split.test]
        return [
            e.values(test) for e in solutions(train[split.train], labels[split.train], penalties)
        ]

    guesses = np.hstack([guess(split) for split in inner])
    truth = np.concatenate([labels[split.test] for split in inner])
    if labels.dtype.kind == "f":
        return np.asarray(((guesses - truth) ** 2).mean(axis=1))
    classes = truth.astype(np.int64)
    return np.average(guesses != classes, axis=1, weights=1 / np.bincount(classes)[classes])
