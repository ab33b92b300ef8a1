"""A linear probe for numbers: ridge regression on features standardised by the training tokens."""

from dataclasses import dataclass, replace

import numpy as np

from embstore.probes.design.folds import inner_splits
from embstore.probes.estimators.contract import Estimator, Examples, Matrix, Model
from embstore.probes.estimators.linear import Basis, held_out_errors, solutions

PENALTIES = np.logspace(6, -2, 9)
INNER_FOLDS = 5


@dataclass(frozen=True)
class Ridge(Estimator[Matrix]):
    NAME = "ridge regression"
    LABEL_TYPES = ("number",)
    DESCRIPTION = (
        "ridge regression on vectors standardised by the training tokens, its penalty chosen from "
        "0.01 to 1,000,000 by the squared error on held-out training speakers"
    )

    def learn(self, examples: Examples[Matrix]) -> Model:
        basis, labels = Basis.standardised(examples.inputs), examples.labels
        inner = inner_splits(examples.units, labels, INNER_FOLDS)
        penalties = np.outer(PENALTIES, np.ones(basis.train.shape[1]))
        best = held_out_errors(basis.train, labels, inner, penalties).argmin()
        [linear] = solutions(basis.train, labels, penalties[[best]])
        return replace(basis.on_inputs(linear), chosen={"penalty": float(PENALTIES[best])})
