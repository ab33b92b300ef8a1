"""Baselines that know one thing about a token, or nothing.

Those that know something weight classes alike, as balanced accuracy does. Otherwise a weak cue
would never outweigh the commoner class, and would score as chance.
"""

from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import StandardScaler

from embstore.probes.estimators.contract import Estimator, Examples, Floats, Model, Prediction
from embstore.probes.estimators.linear import Linear
from embstore.schemas.grid import Integers


@dataclass(frozen=True)
class Quadratic(Model):
    mean: Floats
    scale: Floats
    linear: Linear

    def predict(self, inputs: Floats) -> Prediction:
        return self.linear.predict(((inputs - self.mean) / self.scale) ** [1, 2])


@dataclass(frozen=True)
class FromNumber(Estimator[Floats]):
    """Shown (token, 1). The square lets middling values differ from both low and high ones."""

    SHOWN = "covariates"

    def learn(self, examples: Examples[Floats]) -> Model:
        scaler = StandardScaler().fit(examples.inputs)
        logistic = LogisticRegression(class_weight="balanced", max_iter=1000)
        linear = Ridge() if examples.is_number else logistic
        linear.fit(scaler.transform(examples.inputs) ** [1, 2], examples.labels)
        return Quadratic(scaler.mean_, scaler.scale_, Linear.of(linear))


@dataclass(frozen=True)
class Lookup(Model):
    values: Integers
    guesses: Floats | Integers
    """For each of the sorted `values`, and last for any other."""
    shares: Floats | None = None

    def predict(self, inputs: Integers) -> Prediction:
        rows = np.where(np.isin(inputs, self.values), np.searchsorted(self.values, inputs), -1)
        return Prediction(self.guesses[rows], None if self.shares is None else self.shares[rows])


@dataclass(frozen=True)
class FromCategory(Estimator[Integers]):
    """The class in which a value is most frequent, or the commonest if no token has that value."""

    SHOWN = "covariates"

    def learn(self, examples: Examples[Integers]) -> Model:
        values, rows = np.unique(examples.inputs, return_inverse=True)
        if examples.is_number:
            means = np.bincount(rows, examples.labels) / np.bincount(rows)
            return Lookup(values, np.append(means, float(examples.labels.mean())))
        classes = examples.labels.astype(np.int64)
        totals = np.bincount(classes)
        counts = np.zeros((len(values) + 1, len(totals)))
        np.add.at(counts, (rows, classes), 1)
        counts /= totals
        order = totals.argsort(kind="stable")[::-1]  # A tie goes to the commoner class.
        guesses = np.append(order[counts[:-1, order].argmax(axis=1)], totals.argmax())
        counts[-1] = 1
        return Lookup(values, guesses, counts / counts.sum(axis=1, keepdims=True))


@dataclass(frozen=True)
class Constant(Estimator[Integers]):
    """The mean or the commonest class, unless it is told which class."""

    always: int | None = None
    SHOWN = "covariates"

    def learn(self, examples: Examples[Integers]) -> Model:
        none = np.zeros(0, np.int64)
        if examples.is_number:
            return Lookup(none, examples.labels.mean(keepdims=True))
        shares = np.bincount(examples.labels.astype(np.int64)) / len(examples.labels)
        guess = shares.argmax() if self.always is None else self.always
        return Lookup(none, np.array([guess]), shares[None])
