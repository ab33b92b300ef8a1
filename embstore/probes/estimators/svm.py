"""A support-vector machine, whose settings are chosen among the training speakers alone."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

import numpy as np
import polars as pl
from pydantic import Field, PositiveFloat
from scipy import special

from embstore.probes.design.folds import TooLittleData, make_splits
from embstore.probes.estimators.contract import (
    Estimator,
    Examples,
    Floats,
    Matrix,
    Model,
    Prediction,
)
from embstore.probes.estimators.gram import Gram, as_gram, blocks
from embstore.probes.estimators.svm_grid import (
    Gamma,
    KernelName,
    fit_settings,
    gamma_of,
    grid_scores,
    kernel_of,
    make_grid,
)
from embstore.probes.recipes.recipe import Folds
from embstore.schemas.grid import Integers

_Some = Field(min_length=1)


@dataclass(frozen=True)
class SupportVectors(Model):
    support: Gram
    """Class by class."""
    counts: Integers
    kernel: KernelName
    gamma: float
    duals: Floats
    """(other class, support vector), as libsvm has them."""
    intercepts: Floats

    def predict(self, inputs: Gram | Matrix) -> Prediction:
        """Pairs of classes vote. A probability is the logistic of a class's narrowest margin."""
        shown = as_gram(inputs)
        sides = np.split(np.arange(len(self.support)), self.counts.cumsum()[:-1])
        pulls = np.empty((len(sides), len(shown), len(self.duals)))
        for block in blocks(len(shown), len(self.support)):
            kernel = kernel_of(shown[block], self.support, self.kernel, self.gamma)
            pulls[:, block] = [kernel[:, own] @ self.duals[:, own].T for own in sides]
        votes = np.zeros(pulls.shape[:2])
        least = votes + np.inf
        for a, b, bias in zip(*np.triu_indices(len(sides), 1), self.intercepts, strict=True):
            margin = pulls[a][:, b - 1] + pulls[b][:, a] + bias
            votes[[a, b]] += margin > 0, margin <= 0
            least[[a, b]] = np.minimum(least[[a, b]], [margin, -margin])
        return Prediction(votes.argmax(axis=0), special.softmax(special.log_expit(least.T), axis=1))


@dataclass(frozen=True, kw_only=True)
class SVM(Estimator[Gram | Matrix]):
    C: Annotated[tuple[PositiveFloat, ...], _Some] = (0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4, 4.5, 5)
    kernel: Annotated[tuple[KernelName, ...], _Some] = ("linear", "poly", "rbf")
    gamma: Annotated[tuple[Gamma, ...], _Some] = ("scale", "auto")
    inner_folds: Annotated[int, Field(ge=2, le=100)] = 5

    NAME = "SVM"
    LABEL_TYPES = ("classes",)
    SHOWN = "gram"
    DESCRIPTION = (
        "scikit-learn's SVC, with the setting that had the best mean accuracy in inner folds that "
        "shared no speaker. One-vs-rest and one-vs-one decisions give the same predictions there, "
        "so one fit served for both"
    )

    def learn(self, examples: Examples[Gram | Matrix]) -> Model:
        gram, labels = as_gram(examples.inputs, examples.device), examples.labels.astype(np.int64)
        best, *others = grid = make_grid(self.C, self.gamma, self.kernel)
        if others:
            inner = inner_splits(examples, self.inner_folds)
            best = grid[grid_scores(gram, labels, grid, inner).argmax()]
        [svc] = fit_settings(gram, labels, [best])
        sign = -1 if len(svc.classes_) == 2 else 1  # scikit-learn turns two classes round.
        return SupportVectors(
            gram[svc.support_].alone(),
            svc.n_support_,
            best.kernel,
            gamma_of(gram, best.gamma),
            sign * svc.dual_coef_,
            sign * svc.intercept_,
            chosen=asdict(best),
            converged=not svc.fit_status_,
        )


def inner_splits(examples: Examples[Any], count: int) -> list[tuple[Integers, Integers]]:
    """With fewer training speakers than `count`, each is a fold."""
    speakers, labels = pl.DataFrame({"speaker": examples.units}), examples.labels
    folds = Folds(count=max(2, min(count, speakers.n_unique())))
    usable = [
        (np.flatnonzero(split.train), np.flatnonzero(split.test))
        for split in make_splits(speakers, pl.Series(labels), folds, examples.seed)
        if split.test.any() and len(np.unique(labels[split.train])) > 1
    ]
    if not usable:
        raise TooLittleData("Too few speakers have both classes for the SVM's inner folds.")
    return usable
