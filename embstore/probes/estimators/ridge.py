"""A linear probe for numbers: ridge regression on features standardised by the training tokens."""

import json

import numpy as np

from embstore.probes.design.folds import inner_splits
from embstore.probes.estimators.fit import Fit, Outcome
from embstore.probes.estimators.linear import held_out_errors, predictions, standardised

NAME = "ridge regression"
LABEL_TYPES = ("number",)
DESCRIPTION = (
    "ridge regression on vectors standardised by the training tokens, its penalty chosen from "
    "0.01 to 1,000,000 by the squared error on held-out training speakers"
)

PENALTIES = np.logspace(6, -2, 9)
INNER_FOLDS = 5


def predict(fit: Fit) -> Outcome:
    inner = inner_splits(fit.speakers, fit.labels, INNER_FOLDS)
    predicted, chosen = [], []
    for train, test in map(standardised, fit.train, fit.test):
        penalties = np.outer(PENALTIES, np.ones(train.shape[1]))
        best = held_out_errors(train, fit.labels, inner, penalties).argmin()
        predicted.append(predictions(train, fit.labels, test, penalties[[best]])[0])
        chosen.append(json.dumps({"penalty": PENALTIES[best]}))
    return Outcome(np.stack(predicted), [True] * len(predicted), chosen)
