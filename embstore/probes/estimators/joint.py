"""All baselines together: one regression on them and their interactions, tuned like a probe."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge

from embstore.probes.design.folds import Mask, Split
from embstore.probes.estimators.fit import Targets
from embstore.probes.estimators.linear import Floats
from embstore.probes.estimators.logistic import penalised_by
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
    """Of a split's training tokens, and then of its test tokens."""

    numbers: Floats
    """(token, column), with the log duration first."""
    categories: Integers
    """(token, column)"""


@dataclass(frozen=True)
class Joint:
    predicted: Floats
    """For the training tokens, and then for the test tokens."""
    seen: Floats
    """(token, term): log chances or a number, for each training token from other speakers."""
    unseen: Floats
    """The same for the test tokens."""


def fit_joint(covariates: Covariates, labels: Targets, inner: Sequence[Split]) -> Joint:
    warnings.filterwarnings("ignore", category=ConvergenceWarning)  # Held-out loss is the judge.
    count, tried = len(labels), []
    enough = 1 + int(np.searchsorted(np.cumsum([s.test.sum() for s in inner]), _ENOUGH_TO_TUNE))
    for terms in _terms(covariates, count):
        least = np.inf
        for penalty in _PENALTIES[labels.dtype.kind]:
            held_out = np.tile(_prior(labels), (count, 1))
            _hold_out(terms[:count], labels, inner[:enough], penalty, held_out)
            if (loss := _loss(held_out, labels)) >= least:
                break
            tried.append((least := loss, terms, penalty, held_out))
    _, terms, penalty, held_out = min(tried, key=lambda each: each[0])
    _hold_out(terms[:count], labels, inner[enough:], penalty, held_out)
    guess = _guess(terms[:count], labels, np.ones(count, bool), terms, penalty)
    if labels.dtype.kind == "f":
        return Joint(guess[:, 0], held_out, guess[count:])
    classes = guess.argmax(axis=1).astype(np.float64)
    return Joint(classes, _evidence(held_out), _evidence(guess[count:]))


def _terms(covariates: Covariates, trained: int) -> list[sparse.csr_array]:
    """The main effects, and those with the interactions. The first `trained` rows shape them."""
    known = covariates.numbers[:trained]
    spread = np.where(np.ptp(known, axis=0) > 0, known.std(axis=0), np.inf)
    z = (covariates.numbers - known.mean(axis=0)) / spread
    bends = [np.maximum(0, z - knot) for knot in np.quantile(z[:trained], [0.25, 0.5, 0.75], 0)]
    columns = list(covariates.categories.T)
    main = [sparse.csr_array(_NUMBER_WEIGHT * np.hstack([z, *bends]))]
    main += [_indicators(column, trained, fewest=1) for column in columns]
    levels = [_indicators(column, trained) for column in columns]
    slopes = [*z.T, np.abs(z[:, 0]) - np.abs(z[:trained, 0]).mean()]
    interactions = [
        *(level.multiply(slope[:, None]) for level, slope in product(levels, slopes)),
        *(_indicators(a * (b.max() + 1) + b, trained) for a, b in combinations(columns, 2)),
    ]
    choices = [main, main + interactions] if interactions else [main]
    return [sparse.hstack(each, format="csr") for each in choices]


def _indicators(values: Integers, trained: int, fewest: int = 2) -> sparse.csr_array:
    """A column for each value that so many training tokens have."""
    distinct, codes = np.unique(values, return_inverse=True)
    places = np.arange(len(codes), dtype=np.int32), codes.astype(np.int32)  # As liblinear needs.
    table = sparse.csr_array((np.ones(len(codes)), places))
    return table[:, np.bincount(codes[:trained], minlength=len(distinct)) >= fewest]


def _hold_out(
    seen: sparse.csr_array, labels: Targets, inner: Sequence[Split], penalty: float, out: Floats
) -> None:
    for split in inner:
        out[split.test] = _guess(seen, labels, split.train, seen[split.test], penalty)


def _guess(
    seen: sparse.csr_array, labels: Targets, rows: Mask, new: sparse.csr_array, penalty: float
) -> Floats:
    """(token, 1) for a number. Else each class's chance, if all were equally common."""
    train, own = seen[rows], labels[rows]
    with config_context(assume_finite=True, skip_parameter_validation=True):
        if labels.dtype.kind == "f":
            return np.asarray(Ridge(penalty, solver="lsqr").fit(train, own).predict(new))[:, None]
        chances = np.zeros((new.shape[0], int(labels.max()) + 1))
        present = np.unique(own).astype(np.int64)
        # liblinear is several times as fast, but knows only two classes.
        solver = "liblinear" if len(present) == 2 else "newton-cg"
        model = LogisticRegression(
            **penalised_by(1 / penalty), class_weight="balanced", solver=solver, tol=1e-3
        )
        chances[:, present] = model.fit(train, own).predict_proba(new) if len(present) > 1 else 1
        return chances


def _prior(labels: Targets) -> Floats:
    """For a token that no inner split can test."""
    classes = int(labels.max()) + 1
    return np.array([labels.mean()]) if labels.dtype.kind == "f" else np.ones(classes) / classes


def _loss(guess: Floats, labels: Targets) -> float:
    """Squared error, of chances too, where it forgives the sure mistakes that log loss does not."""
    if labels.dtype.kind == "f":
        return float(np.mean((guess[:, 0] - labels) ** 2))
    classes = labels.astype(np.int64)
    errors = ((guess - np.eye(guess.shape[1])[classes]) ** 2).sum(axis=1)
    return float(np.average(errors, weights=1 / np.bincount(classes)[classes]))


def _evidence(chances: Floats) -> Floats:
    logs = np.log(chances + _LEAST_CHANCE)
    return logs[:, 1:] - logs[:, :1]
