"""scikit-learn's grid search over `SVC`, with one kernel matrix for all values of C."""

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
from embstore.probes.estimators.gram import Gram, blocks, is_large
from embstore.schemas.grid import Integers

KernelName = Literal["linear", "poly", "rbf"]
Gamma = Literal["scale", "auto"]

_DEGREE = 3
_FEW_FEATURES = 128
"""Up to here, libsvm loses little time by working out a kernel's rows as it needs them."""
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
    outcomes, seen, unseen = {}, gram[train], gram[test]
    for name, gamma in dict.fromkeys((each.kernel, each.gamma) for each in distinct):
        settings = list({each for each in distinct if (each.kernel, each.gamma) == (name, gamma)})
        models = fit_settings(seen, labels[train], settings)
        inputs = _inputs(unseen, seen, settings[0])
        with _unchecked():
            for setting, model in zip(settings, models, strict=True):
                stop_if_abandoned()
                outcomes[setting] = model.predict(inputs)
        del inputs
    return [outcomes[each] for each in distinct]


def fit_settings(train: Gram, labels: Integers, settings: Sequence[Setting]) -> list[SVC]:
    """They differ only in C, and share a kernel."""
    warnings.filterwarnings("ignore", category=ConvergenceWarning)  # The model says so.
    first, inputs = settings[0], _inputs(train, train, settings[0])
    kernel = "precomputed" if kernel_bytes(len(train), train.features) else first.kernel
    gamma = gamma_of(train, first.gamma)

    def fit(setting: Setting) -> SVC:
        svc = SVC(C=setting.C, kernel=kernel, gamma=gamma, max_iter=_MAX_ITERATIONS)
        with _unchecked():
            return svc.fit(inputs, labels)

    return [left_if_abandoned(partial(fit, each)) for each in settings]


def kernel_bytes(tokens: int, features: int) -> int:
    """Of the kernel matrix that a fit holds. 0 where libsvm is given the vectors themselves."""
    return 0 if is_large(tokens) and features <= _FEW_FEATURES else 8 * tokens**2


def _inputs(rows: Gram, train: Gram, setting: Setting) -> NDArray[np.float64]:
    if not kernel_bytes(len(train), train.features):
        return rows.own_vectors()
    return kernel_of(rows, train, setting.kernel, gamma_of(train, setting.gamma))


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
