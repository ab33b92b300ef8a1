"""A user's own scikit-learn estimator as the classifier."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier, is_regressor

from embstore.probes.design.folds import Targets
from embstore.probes.estimators.contract import (
    Estimator,
    Examples,
    LabelScale,
    Matrix,
    Model,
    Prediction,
)
from embstore.probes.recipes.recipe import LabelType
from embstore.schemas.errors import InputError


@dataclass(frozen=True)
class ScikitModel(Model):
    estimator: Any
    classes: int
    """0 for a number."""

    def predict(self, inputs: Matrix) -> Prediction:
        values = np.asarray(self.estimator.predict(inputs.copy()), np.float64).reshape(len(inputs))
        if not self.classes:
            return Prediction(values)
        if not np.isin(values, range(self.classes)).all():
            raise InputError(f"{self.estimator} predicted values that are not classes.")
        chances = getattr(self.estimator, "predict_proba", lambda inputs: None)(inputs.copy())
        return Prediction(values.astype(np.int64), chances)


@dataclass(frozen=True)
class Scikit(Estimator[Matrix]):
    estimator: Any
    NAME: str
    DESCRIPTION: str
    LABEL_TYPES: tuple[LabelType, ...]
    CACHED = False
    """Its code may change under the same name, as in a notebook."""

    @classmethod
    def of(cls, estimator: Any, settings: dict[str, Any]) -> Self:
        if not isinstance(estimator, BaseEstimator) or not hasattr(estimator, "predict"):
            raise InputError(
                f"The classifier {estimator!r} is neither a name nor a scikit-learn estimator "
                "with fit and predict, such as LogisticRegression()."
            )
        if settings:
            raise InputError("Give a scikit-learn estimator its settings when you make it.")
        types: tuple[LabelType, ...] = Estimator.LABEL_TYPES
        if is_classifier(estimator) or is_regressor(estimator):
            types = ("classes",) if is_classifier(estimator) else ("number",)
        described = " ".join(repr(estimator).split())
        return cls(estimator, type(estimator).__name__, f"the estimator {described}", types)

    @property
    def settings(self) -> dict[str, Any]:
        return {}

    def label_scale(self, labels: Targets) -> LabelScale:
        """Its settings are in the label's own unit."""
        return LabelScale()

    def learn(self, examples: Examples[Matrix]) -> Model:
        own = clone(self.estimator)
        unset = (name for name, value in own.get_params().items() if value is None)
        own.set_params(**{name: examples.seed for name in unset if name.endswith("random_state")})
        # Copies, since other fits share these arrays.
        own.fit(examples.inputs.copy(), examples.labels.copy())
        return ScikitModel(own, 0 if examples.is_number else int(examples.labels.max()) + 1)
