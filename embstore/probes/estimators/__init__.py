"""Estimators: classifiers, learned poolings and baselines, all under `contract.py`."""

from typing import Any

from embstore.inputs.plugins import checked_options
from embstore.probes.estimators.attentive import training as training  # So that its fits load.
from embstore.probes.estimators.baselines import beside as beside
from embstore.probes.estimators.baselines import joint as joint
from embstore.probes.estimators.baselines import single as single
from embstore.probes.estimators.closed_form import Discriminant, Ridge
from embstore.probes.estimators.contract import Estimator
from embstore.probes.estimators.logistic import TUNED, Logistic
from embstore.probes.estimators.mlp import MLP
from embstore.probes.estimators.scikit import Scikit
from embstore.probes.estimators.svm import SVM
from embstore.probes.recipes.recipe import Experiment, LabelType
from embstore.schemas.errors import InputError, listing

CLASSIFIERS: dict[str, type[Estimator[Any]]] = {
    "lda": Discriminant,
    "logistic": Logistic,
    "mlp": MLP,
    "ridge": Ridge,
    "svm": SVM,
}


def classifier_of(experiment: Experiment, label_type: LabelType) -> Estimator[Any]:
    """Learned poolings have their own heads, and a linear classifier as their baseline."""
    if experiment.poolings:
        return Ridge() if label_type == "number" else Logistic(C=TUNED)
    name = experiment.classifier
    if name == "lda" and label_type == "number" and (experiment.time or experiment.each_frame):
        name = "ridge"  # Their default is the closed form that suits the label.
    if not isinstance(name, str):
        classifier: Estimator[Any] = Scikit.of(name, experiment.settings)
        name = classifier.NAME
    elif kind := CLASSIFIERS.get(name):
        classifier = kind(**checked_options(kind, experiment.settings, name))
    else:
        raise InputError(
            f'There is no classifier "{name}". Choose from {listing(CLASSIFIERS, 20)}.'
        )
    if label_type not in classifier.LABEL_TYPES:
        able = listing(key for key, each in CLASSIFIERS.items() if label_type in each.LABEL_TYPES)
        raise InputError(
            f'The label "{experiment.label}" has the type {label_type}, which '
            f"{name} does not learn. Choose from {able}, or set its type."
        )
    return classifier
