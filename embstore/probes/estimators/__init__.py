"""Classifiers. Each is one file with `predict(fit, *, settings) -> Outcome`.

It also has a short `NAME`, a `DESCRIPTION` for the methods, and the `LABEL_TYPES` that it learns.
One with `TAKES_GRAM` is given a `GramFit`.
"""

from dataclasses import dataclass
from types import ModuleType
from typing import Any, Self

from embstore.inputs.plugins import checked_options, plugin, plugins
from embstore.probes.estimators.fit import Fit, GramFit, Outcome
from embstore.probes.recipes.recipe import Experiment, LabelType
from embstore.schemas.errors import InputError, listing


@dataclass(frozen=True)
class Classifier:
    """A classifier with its settings. It can be sent to another process."""

    name: str
    settings: dict[str, Any]

    @classmethod
    def of(cls, experiment: Experiment, label_type: LabelType) -> Self:
        """Learned poolings have their own heads, and a linear classifier as their baseline."""
        if experiment.poolings:
            linear = "ridge" if label_type == "number" else "logistic"
            tuned = {} if label_type == "number" else {"C": _module(linear).TUNED}
            experiment = experiment.model_copy(update={"classifier": linear, "settings": tuned})
        module = _module(experiment.classifier)
        if label_type not in module.LABEL_TYPES:
            known = plugins(__name__, "predict").items()
            able = listing(name for name, each in known if label_type in each.LABEL_TYPES)
            raise InputError(
                f'The label "{experiment.label}" has the type {label_type}, which '
                f"{experiment.classifier} does not learn. Choose from {able}, or set its type."
            )
        settings = checked_options(module.predict, experiment.settings, experiment.classifier)
        return cls(experiment.classifier, settings)

    @property
    def module(self) -> ModuleType:
        return _module(self.name)

    @property
    def takes_gram(self) -> bool:
        return getattr(self.module, "TAKES_GRAM", False)

    def __call__(self, fit: Fit | GramFit) -> Outcome:
        outcome: Outcome = self.module.predict(fit, **self.settings)
        return outcome


def _module(name: str) -> ModuleType:
    return plugin(__name__, "predict", name, "classifier")
