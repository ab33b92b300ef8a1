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
        [np.mean(each == labels[test]) for each in classify(gram, labels, grid, train, test)]
        for train, test in splits
    ]
    scores: NDArray[np.float64] = np.mean(accuracies, axis=0)
    return scores


def classify(
    gram: Gram, labels: Integers, grid: Sequence[Setting], train: Integers, test: Integers
) -> list[Integers]:
    """For each setting, the classes of the `test` rows."""
    # A linear kernel has no gamma, so its settings come in identical pairs.
    distinct = [
        Setting(each.C, "scale", "linear") if each.kernel == "linear" else each for each in grid
    ]
    outcomes, seen, unseen = {}, gram.take(train), gram.take(test)
    for name, gamma in dict.fromkeys((each.kernel, each.gamma) for each in distinct):
        settings = list({each for each in distinct if (each.kernel, each.gamma) == (name, gamma)})
        models = fit_settings(seen, labels[train], settings)
        kernel = kernel_of(unseen, seen, name, gamma_of(seen, gamma))
        with _unchecked():
            for setting, model in zip(settings, models, strict=True):
                stop_if_abandoned()
                outcomes[setting] = model.predict(kernel)
        del kernel
    return [outcomes[each] for each in distinct]


def fit_settings(train: Gram, labels: Integers, settings: Sequence[Setting]) -> list[SVC]:
    """They share a kernel. Only one is held at a time, since it takes gigabytes."""
    warnings.filterwarnings("ignore", category=ConvergenceWarning)  # The model says so.
    kernel = kernel_of(train, train, settings[0].kernel, gamma_of(train, settings[0].gamma))
    return [left_if_abandoned(partial(_fit, each.C, kernel, labels)) for each in settings]


def _fit(penalty: float, kernel: NDArray[np.float64], labels: Integers) -> SVC:
    with _unchecked():
        return SVC(C=penalty, kernel="precomputed", max_iter=_MAX_ITERATIONS).fit(kernel, labels)


def gamma_of(train: Gram, gamma: Gamma) -> float:
    if gamma == "auto":
        return 1 / train.features
    return 1 / train.features / variance if (variance := train.variance()) > 0 else 1.0


def kernel_of(rows: Gram, train: Gram, name: KernelName, factor: float) -> NDArray[np.float64]:
    kernel = rows.products(train)
    if name == "linear":
        return kernel
    for block in blocks(*kernel.shape):
        if name == "poly":
            kernel[block] = (factor * kernel[block]) ** _DEGREE
        else:
            distances = rows.squares[block, None] + train.squares - 2 * kernel[block]
            kernel[block] = np.exp(-factor * distances)
    return kernel
