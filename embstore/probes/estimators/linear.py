"""A linear model, and the coordinates in which it is fitted."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import linalg, special
from sklearn.preprocessing import StandardScaler

from embstore.probes.design.folds import Targets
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

    def guess(self, inputs: Any) -> Targets:
        if len(self.bias) == 1:
            return np.asarray(inputs @ self.weights[:, 0] + self.bias)
        # A class needs no more digits than its vector has.
        return np.asarray((inputs @ self.weights.astype(inputs.dtype) + self.bias).argmax(axis=1))

    def likeliest(self, vectors: Matrix) -> tuple[Targets, Matrix]:
        """Each one's class and its probability, in the vectors' own precision."""
        odds = vectors @ self.weights.astype(vectors.dtype) + self.bias.astype(vectors.dtype)
        return odds.argmax(axis=1), special.softmax(odds, axis=1).max(axis=1)

    def predict(self, inputs: Any) -> Prediction:
        if len(self.bias) == 1:
            return Prediction(self.guess(inputs))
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
        """For inputs that are products with the training tokens. This changes `products`."""
        products[np.diag_indices_from(products)] += _JITTER * max(1, products.diagonal().max())
        factor = linalg.cholesky(products, lower=True)
        return cls(factor, np.zeros(len(factor)), lambda w: linalg.solve_triangular(factor.T, w))

    def on_inputs(self, linear: Linear) -> Linear:
        """Any further weights, past those on the coordinates, stay as they are."""
        own, further = np.split(linear.weights, [self.train.shape[1]])
        weights = self.back(own)
        bias = linear.bias - self.origin @ weights
        return replace(linear, weights=np.vstack([weights, further]), bias=bias)
