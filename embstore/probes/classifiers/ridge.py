"""A linear probe for numbers: ridge regression on features standardised by the training tokens."""

import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from embstore.probes.classifiers.fit import Fit, Outcome

NAME = "ridge regression"
LABEL_TYPES = ("number",)
DESCRIPTION = (
    "ridge regression on vectors standardised by the training tokens, its penalty chosen from "
    "0.01 to 1,000,000 by leaving one of those tokens out"
)

PENALTIES = np.logspace(-2, 6, 9)


def predict(fit: Fit) -> Outcome:
    model = make_pipeline(StandardScaler(), RidgeCV(PENALTIES))
    predicted = [
        model.fit(train.astype(np.float64), fit.labels).predict(test.astype(np.float64))
        for train, test in zip(fit.train, fit.test, strict=True)
    ]
    return Outcome(np.stack(predicted), [True] * len(predicted))
