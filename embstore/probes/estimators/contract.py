"""What every estimator is given, and what it returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.preprocessing import MinMaxScaler

from embstore.probes.design.folds import Split, Targets
from embstore.probes.estimators.saving import Saved
from embstore.probes.recipes.recipe import LabelType
from embstore.schemas.grid import Integers

Floats = NDArray[np.float64]
Matrix = NDArray[np.float32]
Advance = Callable[[float], None]
"""Is told what share of a fit has just been done."""


@dataclass(frozen=True)
class Examples[Inputs]:
    """All that a fit may learn from. No test token is among them."""

    inputs: Inputs
    labels: Targets
    """Every class is present."""
    units: Integers
    """What is held out together when an estimator tunes itself, usually the speaker."""
    inner: Sequence[Split] = ()
    """Splits of these tokens that hold out all that the test does."""
    development: tuple[Inputs, Targets] | None = None
    """Inputs and labels by which a learned pooling stops early. `min_max` does not scale them."""
    min_max: bool = False
    """Whether each feature of a vector is first scaled to run from 0 to 1."""
    seed: int = 0
    device: str = "cpu"

    @property
    def is_number(self) -> bool:
        return self.labels.dtype.kind == "f"


@dataclass(frozen=True)
class Prediction:
    values: Targets
    probabilities: Floats | None = None
    """(token, class), for classes."""


@dataclass(frozen=True, kw_only=True)
class Model(Saved):
    """What an estimator learnt, in scaled terms."""

    chosen: dict[str, object] = field(default_factory=dict)
    """The settings that it chose for itself."""
    converged: bool = True
    development_loss: float | None = None

    def predict(self, inputs: Any) -> Prediction:
        raise NotImplementedError

    def guess(self, inputs: Any) -> Targets:
        """Without probabilities, which may be quicker."""
        return self.predict(inputs).values

    def notes(self, inputs: Any) -> dict[str, NDArray[Any]]:
        """What else there is to keep of a test on these inputs."""
        return {}


@dataclass(frozen=True)
class LabelScale(Saved):
    """So that a probe learns hertz as well as seconds. The default changes nothing."""

    centre: float = 0
    unit: float = 1

    @classmethod
    def of(cls, labels: Targets) -> Self:
        is_number = labels.dtype.kind == "f"
        return cls(float(labels.mean()), float(labels.std()) or 1) if is_number else cls()

    def __call__(self, labels: NDArray[Any]) -> NDArray[Any]:
        return (labels - self.centre) / self.unit if labels.dtype.kind == "f" else labels

    def undo(self, values: Targets) -> Targets:
        return self.centre + self.unit * values


@dataclass(frozen=True)
class MinMax(Saved):
    factor: Matrix
    offset: Matrix

    @classmethod
    def of(cls, vectors: Matrix) -> Self:
        scaler = MinMaxScaler().fit(vectors)
        return cls(scaler.scale_, scaler.min_)

    def __call__(self, vectors: Matrix) -> Matrix:
        return vectors * self.factor + self.offset


@dataclass(frozen=True)
class Fitted(Saved):
    """A model with its scaling. It takes inputs as they were shown, and predicts labels."""

    model: Model
    labels: LabelScale
    min_max: MinMax | None

    def predict(self, inputs: Any) -> Prediction:
        own = self.model.predict(self.min_max(inputs) if self.min_max else inputs)
        return replace(own, values=self.labels.undo(own.values))

    def guess(self, inputs: Any) -> Targets:
        return self.labels.undo(self.model.guess(self.min_max(inputs) if self.min_max else inputs))


class Estimator[Inputs]:
    """A way to learn. Each is a frozen dataclass of its settings, with `learn`."""

    NAME: str
    DESCRIPTION: str
    """For a report's methods."""
    LABEL_TYPES: tuple[LabelType, ...] = ("classes", "number")
    SHOWN: Literal["vectors", "gram", "moments", "sequences", "covariates"] = "vectors"
    """One that is shown a Gram matrix or moments takes vectors too."""
    CACHED = True
    """Whether its finished fits may be kept and reused."""
    ON_GPU = False
    """Whether it trains on a GPU if there is one. The others keep the cores."""

    @property
    def settings(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def fit(self, examples: Examples[Inputs]) -> Fitted:
        return self.fit_together([(self, examples)])[0]

    @classmethod
    def fit_together(
        cls, lessons: Sequence[tuple[Self, Examples[Any]]], advance: Advance = lambda share: None
    ) -> list[Fitted]:
        """Scale and learn, as `fit` would one by one. Fits of one job may share work."""
        scalings, scaled = [], []
        for estimator, examples in lessons:
            inputs, scale = examples.inputs, estimator.label_scale(examples.labels)
            min_max = MinMax.of(inputs) if examples.min_max and hasattr(inputs, "shape") else None
            own = replace(examples, labels=scale(examples.labels))
            if min_max:
                own = replace(own, inputs=min_max(inputs), min_max=False)
            if examples.development:
                inputs, labels = examples.development
                own = replace(own, development=(inputs, scale(labels)))
            scalings.append((scale, min_max))
            scaled.append((estimator, own))
        models = cls.learn_together(scaled, advance)
        return [Fitted(model, *own) for model, own in zip(models, scalings, strict=True)]

    def label_scale(self, labels: Targets) -> LabelScale:
        return LabelScale.of(labels)

    def learn(self, examples: Examples[Inputs]) -> Model:
        raise NotImplementedError

    @classmethod
    def learn_together(
        cls, lessons: Sequence[tuple[Self, Examples[Inputs]]], advance: Advance
    ) -> Sequence[Model]:
        """In place of `learn`, for an estimator whose fits can share work."""
        return [estimator.learn(examples) for estimator, examples in lessons]
