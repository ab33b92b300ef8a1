"""A support-vector machine, whose settings are chosen among the training speakers alone."""

import json
from dataclasses import asdict
from typing import Annotated

import numpy as np
import polars as pl
from pydantic import Field, PositiveFloat

from embstore.probes.design.folds import TooLittleData, make_splits
from embstore.probes.estimators.fit import GramFit, Outcome
from embstore.probes.estimators.svm_grid import Gamma, KernelName, classify, grid_scores, make_grid
from embstore.probes.recipes.recipe import Folds
from embstore.schemas.grid import Integers

NAME = "SVM"
LABEL_TYPES = ("classes",)
TAKES_GRAM = True
DESCRIPTION = (
    "scikit-learn's SVC, with the setting that had the best mean accuracy in inner folds that "
    "shared no speaker. One-vs-rest and one-vs-one decisions give the same predictions there, so "
    "one fit served for both"
)

_Some = Field(min_length=1)


def predict(
    fit: GramFit,
    *,
    C: Annotated[tuple[PositiveFloat, ...], _Some] = (0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4, 4.5, 5),
    kernel: Annotated[tuple[KernelName, ...], _Some] = ("linear", "poly", "rbf"),
    gamma: Annotated[tuple[Gamma, ...], _Some] = ("scale", "auto"),
    inner_folds: Annotated[int, Field(ge=2, le=100)] = 5,
) -> Outcome:
    labels, grid = fit.labels.astype(np.int64), make_grid(C, gamma, kernel)
    gram = fit.gram.take(np.concatenate([fit.train, fit.test]))
    train, test = np.split(np.arange(len(gram.sums)), [len(labels)])
    best = grid[0]
    if len(grid) > 1:
        best = grid[grid_scores(gram, labels, grid, inner_splits(fit, inner_folds)).argmax()]
    [(predicted, converged)] = classify(gram, labels, [best], train, test)
    return Outcome(predicted[None], [converged], [json.dumps(asdict(best))])


def inner_splits(fit: GramFit, count: int) -> list[tuple[Integers, Integers]]:
    """With fewer training speakers than `count`, each is a fold."""
    speakers = pl.DataFrame({"speaker": fit.speakers})
    folds = Folds(count=max(2, min(count, speakers.n_unique())))
    usable = [
        (np.flatnonzero(split.train), np.flatnonzero(split.test))
        for split in make_splits(speakers, pl.Series(fit.labels), folds, fit.seed)
        if split.test.any() and len(np.unique(fit.labels[split.train])) > 1
    ]
    if not usable:
        raise TooLittleData("Too few speakers have both classes for the SVM's inner folds.")
    return usable
