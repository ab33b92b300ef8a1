"""scikit-learn's grid search over `SVC`, with every kernel worked out from one Gram matrix."""

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Literal

import numpy as np
import sklearn
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC

from embstore.compute.stopping import left_if_abandoned, stop_if_abandoned
from embstore.probes.estimators.gram import Gram, blocks
from embstore.schemas.grid import Integers

KernelName = Literal["linear", "poly", "rbf"]
Gamma = Literal["scale", "auto"]

_DEGREE = 3
_MAX_ITERATIONS = 1_000_000
_unchecked = partial(sklearn.config_context, assume_finite=True, skip_parameter_validation=True)


@dataclass(frozen=True)
class Setting:
    C: float
    gamma: Gamma
    kernel: KernelName


def make_grid(
    penalties: Sequence[float], gammas: Sequence[Gamma], kernels: Sequence[KernelName]
) -> list[Setting]:
    """In `GridSearchCV`'s order, which settles ties."""
    return [Setting(*values) for values in product(penalties, gammas, kernels)]


def grid_scores(
    gram: Gram,
    labels: Integers,
    grid: Sequence[Setting],
    splits: Iterable[tuple[Integers, Integers]],
) -> NDArray[np.float64]:
    """Each setting's mean accuracy over splits of (train, test) rows."""
    accuracies = [
        [
            np.mean(predicted == labels[test])
            for predicted, _ in classify(gram, labels, grid, train, test)
        ]
        for train, test in splits
    ]
    scores: NDArray[np.float64] = np.mean(accuracies, axis=0)
    return scores


def classify(
    gram: Gram, labels: Integers, grid: Sequence[Setting], train: Integers, test: Integers
) -> list[tuple[Integers, bool]]:
    """For each setting, the classes of the `test` rows and whether the fit converged."""
    warnings.filterwarnings("ignore", category=ConvergenceWarning)  # It is returned instead.
    # A linear kernel has no gamma, so its settings come in identical pairs.
    distinct = [
        Setting(each.C, "scale", "linear") if each.kernel == "linear" else each for each in grid
    ]
    outcomes = {}
    for name, gamma in dict.fromkeys((each.kernel, each.gamma) for each in distinct):
        settings = list({each for each in distinct if (each.kernel, each.gamma) == (name, gamma)})
        # One kernel at a time is held, which takes gigabytes.
        kernel = _kernel(gram, name, gamma, train, train)
        models = [left_if_abandoned(partial(_fit, e.C, kernel, labels[train])) for e in settings]
        del kernel
        kernel = _kernel(gram, name, gamma, test, train)
        with _unchecked():
            for setting, model in zip(settings, models, strict=True):
                stop_if_abandoned()
                outcomes[setting] = model.predict(kernel), not model.fit_status_
        del kernel
    return [outcomes[each] for each in distinct]


def _fit(penalty: float, kernel: NDArray[np.float64], labels: Integers) -> SVC:
    with _unchecked():
        return SVC(C=penalty, kernel="precomputed", max_iter=_MAX_ITERATIONS).fit(kernel, labels)


def _kernel(
    gram: Gram, name: KernelName, gamma: Gamma, rows: Integers, train: Integers
) -> NDArray[np.float64]:
    kernel = gram.products(rows, train)
    if name == "linear":
        return kernel
    variance = gram.variance(train)
    factor = 1 / gram.features
    if gamma == "scale":
        factor = factor / variance if variance > 0 else 1.0
    for block in blocks(*kernel.shape):
        if name == "poly":
            kernel[block] = (factor * kernel[block]) ** _DEGREE
        else:
            distances = gram.squares[rows[block], None] + gram.squares[train] - 2 * kernel[block]
            kernel[block] = np.exp(-factor * distances)
    return kernel
