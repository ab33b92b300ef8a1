"""What a layer adds beside the baselines, and which layer the training speakers would choose.

Both rest on linear probes, since trying the probe's own classifier on held-out training speakers
would double the cost of a run. Other folds' scores cannot serve: they were trained on this fold.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from embstore.probes.design.folds import Split
from embstore.probes.estimators.fit import Fit, GramFit
from embstore.probes.estimators.linear import (
    Floats,
    coordinates,
    held_out_errors,
    predictions,
    standardised,
)

SHRINKAGES = np.array([2000, 20, 2, 0.2, 0.02])
"""Penalties for each training token. The first, which wins a tie, all but drops the features."""


@dataclass(frozen=True)
class Beside:
    predicted: Floats
    """(layer, token), from the layer and the joint baseline together."""
    error: Floats
    """Each layer's, on held-out training speakers."""
    error_alone: Floats
    """The same without the baseline."""


def fit_beside(fit: Fit | GramFit, inner: Sequence[Split], seen: Floats, unseen: Floats) -> Beside:
    """`seen` and `unseen` are the joint baseline's evidence on the training and the test tokens."""
    predicted, errors, errors_alone = [], [], []
    for train, test in _layers(fit):
        penalties = np.outer(SHRINKAGES * len(train), np.ones(train.shape[1]))
        errors_alone.append(held_out_errors(train, fit.labels, inner, penalties).min())
        # The baseline's columns go unpenalised, or hundreds of features would drown them.
        penalties = np.pad(penalties, ((0, 0), (0, seen.shape[1])))
        train, test = np.hstack([train, seen]), np.hstack([test, unseen])
        tried = held_out_errors(train, fit.labels, inner, penalties)
        predicted.append(predictions(train, fit.labels, test, penalties[[tried.argmin()]])[0])
        errors.append(tried.min())
    return Beside(np.array(predicted), np.array(errors), np.array(errors_alone))


def _layers(fit: Fit | GramFit) -> Iterator[tuple[Floats, Floats]]:
    if isinstance(fit, Fit):
        yield from map(standardised, fit.train, fit.test)
        return
    if fit.gram.vectors is None:
        products = (fit.gram.products(rows, fit.train) for rows in (fit.train, fit.test))
        train, test = coordinates(*products)
    else:
        train, test = map(fit.gram.vectors_of, (fit.train, fit.test))
    spread = np.sqrt(train.var(axis=0).sum() / fit.gram.features) or 1
    yield train / spread, test / spread
