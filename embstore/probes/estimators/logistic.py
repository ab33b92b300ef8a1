"""A linear probe: L2 logistic regression on features standardised by the training tokens."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveFloat
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from embstore.probes.design.folds import inner_splits
from embstore.probes.estimators.contract import Estimator, Examples, Floats, Matrix, Model
from embstore.probes.estimators.linear import Linear

MAX_ITERATIONS = 1000
TUNED = (0.001, 0.01, 0.1, 1.0, 10.0)


@dataclass(frozen=True, kw_only=True)
class Logistic(Estimator[Matrix]):
    C: PositiveFloat | Annotated[tuple[PositiveFloat, ...], Field(min_length=1)] = 1.0

    NAME = "logistic regression"
    LABEL_TYPES = ("classes",)
    DESCRIPTION = (
        "L2-penalised logistic regression on vectors standardised by the training tokens. Of "
        "several values of C it took the one with the least log loss on held-out training speakers"
    )

    def learn(self, examples: Examples[Matrix]) -> Model:
        warnings.filterwarnings("ignore", category=ConvergenceWarning)  # The model says so.
        grid = sorted(self.C) if isinstance(self.C, tuple) else [self.C]
        scaler = StandardScaler()
        train = scaler.fit_transform(examples.inputs)
        best = grid[_held_out_losses(train, examples, grid).argmin() if len(grid) > 1 else 0]
        model = LogisticRegression(alpha=1 / best, max_iter=MAX_ITERATIONS)
        linear = Linear.of(model.fit(train, examples.labels))
        weights = linear.weights / scaler.scale_[:, None]
        return Linear(
            weights,
            linear.bias - scaler.mean_ @ weights,
            chosen={"C": best} if len(grid) > 1 else {},
            converged=bool(model.n_iter_.max() < MAX_ITERATIONS),
        )


def _held_out_losses(train: Matrix, examples: Examples[Matrix], grid: Sequence[float]) -> Floats:
    labels, losses = examples.labels, np.zeros(len(grid))
    for split in inner_splits(examples.units, labels):
        classes = np.unique(labels[split.train])
        tested = split.test & np.isin(labels, classes)
        if len(classes) < 2 or not tested.any():
            continue
        truth = labels[tested, None] == classes
        model = LogisticRegression(max_iter=MAX_ITERATIONS, warm_start=True)
        for number, each in enumerate(grid):
            model.set_params(alpha=1 / each).fit(train[split.train], labels[split.train])
            losses[number] -= np.log(model.predict_proba(train[tested])[truth] + 1e-12).sum()
    return losses
