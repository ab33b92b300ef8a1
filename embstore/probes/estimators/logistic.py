"""A linear probe: L2 logistic regression on features standardised by the training tokens."""

import json
import warnings
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from embstore.probes.design.folds import inner_splits
from embstore.probes.estimators.fit import Fit, Outcome

NAME = "logistic regression"
LABEL_TYPES = ("classes",)
DESCRIPTION = (
    "L2-penalised logistic regression on vectors standardised by the training tokens. Of several "
    "values of C it took the one with the least log loss on held-out training speakers"
)

MAX_ITERATIONS = 1000
TUNED = (0.001, 0.01, 0.1, 1.0, 10.0)


def predict(
    fit: Fit, *, C: PositiveFloat | Annotated[tuple[PositiveFloat, ...], Field(min_length=1)] = 1.0
) -> Outcome:
    # Outcome reports it, once for all fits.
    warnings.filterwarnings("ignore", category=ConvergenceWarning)
    grid = sorted(C) if isinstance(C, tuple) else [C]
    predicted, converged, chosen = [], [], []
    for train, test in zip(fit.train, fit.test, strict=True):
        scaler, best = StandardScaler().fit(train), grid[0]
        train = scaler.transform(train)
        if len(grid) > 1:
            best = grid[_held_out_losses(train, fit, grid).argmin()]
            chosen.append(json.dumps({"C": best}))
        model = LogisticRegression(**penalised_by(best), max_iter=MAX_ITERATIONS)
        predicted.append(model.fit(train, fit.labels).predict(scaler.transform(test)))
        converged.append(bool(model.n_iter_.max() < MAX_ITERATIONS))
    return Outcome(np.stack(predicted), converged, chosen)


def penalised_by(C: float) -> dict[str, float]:
    """scikit-learn 1.10 replaces C by its inverse, and Python 3.11 stops at 1.9."""
    return {"alpha": 1 / C} if hasattr(LogisticRegression(), "alpha") else {"C": C}


def _held_out_losses(
    train: NDArray[np.float32], fit: Fit, grid: Sequence[float]
) -> NDArray[np.float64]:
    losses = np.zeros(len(grid))
    for split in inner_splits(fit.speakers, fit.labels):
        classes = np.unique(fit.labels[split.train])
        tested = split.test & np.isin(fit.labels, classes)
        if len(classes) < 2 or not tested.any():
            continue
        truth = fit.labels[tested, None] == classes
        model = LogisticRegression(max_iter=MAX_ITERATIONS, warm_start=True)
        for number, each in enumerate(grid):
            model.set_params(**penalised_by(each)).fit(train[split.train], fit.labels[split.train])
            losses[number] -= np.log(model.predict_proba(train[tested])[truth] + 1e-12).sum()
    return losses
