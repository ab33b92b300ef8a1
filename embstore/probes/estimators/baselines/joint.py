"""All baselines together: one regression on them and their interactions, tuned like a probe."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product, zip_longest
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn import config_context
from sklearn.linear_model import Ridge

from embstore.probes.design.folds import Mask, Split, Targets
from embstore.probes.estimators.baselines.binomial import binomial
from embstore.probes.estimators.baselines.multinomial import multinomial
from embstore.probes.estimators.contract import (
    Estimator,
    Examples,
    Floats,
    LabelScale,
    Model,
    Prediction,
)
from embstore.probes.estimators.linear import Linear
from embstore.probes.estimators.saving import Saved
from embstore.schemas.grid import Integers

_PENALTIES = {"f": (1e4, 1e3, 100, 10, 1, 0.1), "i": (10, 1, 0.1, 0.01)}
"""For numbers and for classes, the strongest first."""
_ENOUGH_TO_TUNE = 3000
"""Held-out tokens. Further inner splits are fitted for the chosen setting alone."""
_NUMBER_WEIGHT = 3
"""A number has a few terms, which need less of a penalty than a thousand words do."""
_LEAST_CHANCE = 0.01
"""Bounds the evidence, so that a model can overrule a baseline that is sure and wrong."""


@dataclass(frozen=True)
class Covariates:
    numbers: Floats
    """(token, column), with the log duration first."""
    categories: Integers
    """(token, column)"""

    def __getitem__(self, tokens: Mask) -> Covariates:
        return Covariates(self.numbers[tokens], self.categories[tokens])


@dataclass(frozen=True)
class Terms(Saved):
    """The regression's columns, as the training tokens shape them."""

    mean: Floats
    spread: Floats
    knots: Floats
    typical_deviation: float
    """Of the duration."""
    present: list[Integers]
    """Each category's values."""
    repeated: list[Integers]
    """The values that two tokens have, of each category and then each pair, for interactions."""

    @classmethod
    def of(cls, known: Covariates) -> Self:
        numbers, columns = known.numbers, list(known.categories.T)
        spread = np.where(np.ptp(numbers, axis=0) > 0, numbers.std(axis=0), np.inf)
        z = (numbers - numbers.mean(axis=0)) / spread
        counted = (np.unique(each, return_counts=True) for each in columns + _pairs(columns))
        return cls(
            *(numbers.mean(axis=0), spread, np.quantile(z, [0.25, 0.5, 0.75], 0)),
            float(np.abs(z[:, 0]).mean()),
            [np.unique(each) for each in columns],
            [values[counts > 1] for values, counts in counted],
        )

    def __call__(self, inputs: Covariates) -> sparse.csr_array:
        z, columns = (inputs.numbers - self.mean) / self.spread, list(inputs.categories.T)
        bends = [np.maximum(0, z - knot) for knot in self.knots]
        terms = [sparse.csr_array(_NUMBER_WEIGHT * np.hstack([z, *bends]))]
        terms += map(_indicators, columns, self.present, strict=True)
        # Without interactions, `repeated` is empty.
        levels = list(map(_indicators, columns + _pairs(columns), self.repeated, strict=False))
        slopes = [*z.T, np.abs(z[:, 0]) - self.typical_deviation]
        terms += [a.multiply(b[:, None]) for a, b in product(levels[: len(columns)], slopes)]
        return sparse.hstack(terms + levels[len(columns) :], format="csr")


@dataclass(frozen=True)
class JointModel(Model):
    terms: Terms
    linear: Linear
    held_out: Floats | None
    """Its guess for each training token, from the other speakers."""
    scale: LabelScale

    def predict(self, inputs: Covariates) -> Prediction:
        return self.linear.predict(self.terms(inputs))

    def notes(self, inputs: Covariates) -> dict[str, NDArray[Any]]:
        """(token, term): the evidence on the training tokens, and on these."""
        if self.held_out is None:
            return {}
        guesses = {"seen": self.held_out, "unseen": _guess(self.linear, self.terms(inputs))}
        evidence = self.scale if len(self.linear.bias) == 1 else _log_odds
        return {
            name: evidence(each).astype(np.float32, copy=False) for name, each in guesses.items()
        }


@dataclass(frozen=True)
class Joint(Estimator[Covariates]):
    gives_evidence: bool = True
    """For a probe beside it, which takes a guess for every training token, and so more fits."""

    SHOWN = "covariates"

    def label_scale(self, labels: Targets) -> LabelScale:
        """Ridge regression needs none."""
        return LabelScale()

    def learn(self, examples: Examples[Covariates]) -> Model:
        """Without and with interactions, it weakens the penalty while the held-out loss falls."""
        labels, inner = examples.labels, examples.inner
        tested = np.cumsum([split.test.sum() for split in inner])
        enough = 1 + int(np.searchsorted(tested, _ENOUGH_TO_TUNE))
        full, best = Terms.of(examples.inputs), None
        for terms in [replace(full, repeated=[]), full] if full.repeated else [full]:
            table, least, fits = terms(examples.inputs), np.inf, list[Linear | None]()
            for penalty in _PENALTIES[labels.dtype.kind]:
                held_out = np.tile(_prior(labels), (len(labels), 1))
                fits = _hold_out(table, labels, inner[:enough], penalty, held_out, fits)
                if (loss := _loss(held_out, labels)) >= least:
                    break
                least = loss
                if best is None or loss < best[0]:  # Only one is kept, since each is large.
                    best = loss, terms, table, penalty, held_out, fits
        assert best
        _, terms, table, penalty, held_out, fits = best
        if self.gives_evidence:
            _hold_out(table, labels, inner[enough:], penalty, held_out)
        linear = _regression(table, labels, penalty, next(iter(fits), None))
        return JointModel(
            terms, linear, held_out if self.gives_evidence else None, LabelScale.of(labels)
        )


def _pairs(columns: list[Integers]) -> list[Integers]:
    return [a * 2**32 + b for a, b in combinations(columns, 2)]


def _indicators(values: Integers, known: Integers) -> sparse.csr_array:
    rows = np.flatnonzero(np.isin(values, known))
    places = rows, np.searchsorted(known, values[rows])
    return sparse.csr_array((np.ones(len(rows)), places), shape=(len(values), len(known)))


def _hold_out(
    table: sparse.csr_array,
    labels: Targets,
    inner: Sequence[Split],
    penalty: float,
    out: Floats,
    starts: Sequence[Linear | None] = (),
) -> list[Linear | None]:
    """Fills `out` with the guesses for each split's test tokens, and returns the splits' fits.

    A split may start from its own fit at another penalty, which has not seen those tokens either.
    """
    fits = []
    for split, start in zip_longest(inner, starts):
        own = labels[split.train]
        present = np.unique(0 if labels.dtype.kind == "f" else own).astype(np.int64)
        can_fit = labels.dtype.kind == "f" or len(present) > 1
        fit = _regression(table[split.train], own, penalty, start) if can_fit else None
        out[split.test] = 0
        out[np.ix_(split.test, present)] = _guess(fit, table[split.test]) if fit else 1
        fits.append(fit)
    return fits


def _regression(
    table: sparse.csr_array, labels: Targets, penalty: float, start: Linear | None
) -> Linear:
    """Classes are taken to be equally common."""
    if labels.dtype.kind == "f":
        with config_context(assume_finite=True, skip_parameter_validation=True):
            return Linear.of(Ridge(penalty, solver="lsqr").fit(table, labels))
    present, classes = np.unique(labels, return_inverse=True)
    return (multinomial if len(present) > 2 else binomial)(table, classes, penalty, start)


def _guess(linear: Linear, table: sparse.csr_array) -> Floats:
    """(token, 1) for a number, or else each class's chance."""
    own = linear.predict(table)
    return (
        own.values.astype(np.float64)[:, None] if own.probabilities is None else own.probabilities
    )


def _prior(labels: Targets) -> NDArray[Any]:
    """For a token that no inner split can test."""
    if labels.dtype.kind == "f":
        return np.array([labels.mean()])
    classes = int(labels.max()) + 1
    return np.full(classes, 1 / classes, np.float32)


def _loss(guess: Floats, labels: Targets) -> float:
    """Squared error, also for classes, since a few sure mistakes would dominate a log loss."""
    if labels.dtype.kind == "f":
        return float(np.mean((guess[:, 0] - labels) ** 2))
    classes = labels.astype(np.int64)
    errors = np.einsum("tc,tc->t", guess, guess) - 2 * guess[np.arange(len(guess)), classes] + 1
    return float(np.average(errors, weights=1 / np.bincount(classes)[classes]))


def _log_odds(chances: Floats) -> Floats:
    logs = np.log(chances + _LEAST_CHANCE)
    return logs[:, 1:] - logs[:, :1]
