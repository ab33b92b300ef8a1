"""Classifiers. Each is one file with a function from a `Fit` to its `Outcome`."""

from collections.abc import Callable

from embstore.probes.classifiers.fit import Fit, Outcome
from embstore.probes.classifiers.logistic import run_logistic
from embstore.probes.classifiers.mlp import run_mlp

CLASSIFIERS: dict[str, Callable[[Fit], Outcome]] = {"mlp": run_mlp, "logistic": run_logistic}
