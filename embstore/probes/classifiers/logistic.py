"""A linear probe: L2 logistic regression on features standardised by the training tokens."""

import warnings

import numpy as np
from pydantic import PositiveFloat
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from embstore.probes.classifiers.fit import Fit, Outcome

NAME = "logistic regression"
LABEL_TYPES = ("classes",)
DESCRIPTION = "L2-penalised logistic regression on vectors standardised by the training tokens"

MAX_ITERATIONS = 1000


def predict(fit: Fit, *, C: PositiveFloat = 1.0) -> Outcome:
    # Outcome reports it, once for all fits.
    warnings.filterwarnings("ignore", category=ConvergenceWarning)
    # scikit-learn 1.10 replaces C by its inverse, and Python 3.11 stops at 1.9.
    penalty = {"alpha": 1 / C} if "alpha" in LogisticRegression().get_params() else {"C": C}
    model = make_pipeline(StandardScaler(), LogisticRegression(**penalty, max_iter=MAX_ITERATIONS))
    predicted, converged = [], []
    for train, test in zip(fit.train, fit.test, strict=True):
        predicted.append(model.fit(train, fit.labels).predict(test))
        converged.append(bool(model[-1].n_iter_.max() < MAX_ITERATIONS))
    return Outcome(np.stack(predicted), converged)
