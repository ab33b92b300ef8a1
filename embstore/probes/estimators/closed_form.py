"""Shrinkage discriminant analysis for classes, and ridge regression for numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from embstore.probes.design.folds import Targets, inner_splits
from embstore.probes.estimators.contract import (
    Advance,
    Estimator,
    Examples,
    LabelScale,
    Matrix,
    Model,
)
from embstore.probes.estimators.linear import Basis, Linear
from embstore.probes.estimators.moments import Lesson, Moments, Penalties, sharing_cells
from embstore.schemas.grid import Integers

SHRINKAGES = (0.9, 0.6, 0.3, 0.1, 0.02)
PENALTIES = tuple(10.0**power for power in range(6, -3, -1))


@dataclass(frozen=True)
class Rows:
    """Some of a layer's vectors. Fits on rows of the same array share its moments."""

    vectors: Matrix
    places: Integers


_Shown = Examples[Rows | Matrix]


class ClosedForm(Estimator[Rows | Matrix]):
    SHOWN = "moments"
    ON_GPU = True

    def penalties(self, features: int) -> Penalties:
        raise NotImplementedError

    def label_scale(self, labels: Targets) -> LabelScale:
        """None, so that folds have the same labels. The solution scales with them."""
        return LabelScale()

    @classmethod
    def learn_together(
        cls, lessons: Sequence[tuple[ClosedForm, _Shown]], advance: Advance
    ) -> Sequence[Model]:
        sharing: dict[tuple[ClosedForm, int], list[_Shown]] = {}
        for estimator, each in lessons:
            shared = each.inputs.vectors if isinstance(each.inputs, Rows) else each
            sharing.setdefault((estimator, id(shared)), []).append(each)
        learnt: dict[int, Linear] = {}
        for (estimator, _), group in sharing.items():
            learnt.update(zip(map(id, group), estimator._learn(group), strict=True))
        return [learnt[id(each)] for _, each in lessons]

    def _learn(self, group: list[_Shown]) -> list[Linear]:
        shown = [_as_rows(each.inputs) for each in group]
        vectors, first = shown[0].vectors, group[0]
        penalties, basis = self.penalties(vectors.shape[1]), None
        if vectors.shape[1] > len(first.labels):  # Products of tokens are then the smaller.
            if group[1:]:
                return [self._learn([each])[0] for each in group]
            basis = Basis.standardised(vectors[shown[0].places])
            shown = [_as_rows(basis.train)]
            vectors = shown[0].vectors
            penalties = replace(penalties, columns=vectors.shape[1], standardise=False)
        labels, lessons, models = np.zeros(len(vectors), first.labels.dtype), [], []
        for each, rows in zip(group, shown, strict=True):
            labels[rows.places] = each.labels
            inner = each.inner or inner_splits(each.units, each.labels)
            lessons.append(Lesson.of(rows.places, inner, len(vectors)))
        for cells, sharing in sharing_cells(lessons):
            moments = Moments(labels, cells, penalties, first.device)
            moments.add(vectors, np.arange(len(vectors)))
            models += [moments.fit(each, penalties) for each in sharing]
        return [basis.on_inputs(each) if basis else each for each in models]


@dataclass(frozen=True, kw_only=True)
class Discriminant(ClosedForm):
    shrinkage: Annotated[float, Field(ge=0, le=1)] | None = None

    NAME = "discriminant analysis"
    LABEL_TYPES = ("classes",)
    DESCRIPTION = (
        "linear discriminant analysis on vectors standardised by the training tokens, with their "
        "classes' shares as priors and the covariance shrunk towards a sphere. Unless given, the "
        "shrinkage was chosen from 0.02 to 0.9 by balanced accuracy on held-out training speakers"
    )

    def penalties(self, features: int) -> Penalties:
        values = SHRINKAGES if self.shrinkage is None else (self.shrinkage,)
        return Penalties("shrinkage", values, features, features)


@dataclass(frozen=True, kw_only=True)
class Ridge(ClosedForm):
    penalty: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None

    NAME = "ridge regression"
    LABEL_TYPES = ("number",)
    DESCRIPTION = (
        "ridge regression on vectors standardised by the training tokens. Unless given, the "
        "penalty was chosen from 0.01 to 1,000,000 by the squared error on held-out training "
        "speakers"
    )

    def penalties(self, features: int) -> Penalties:
        values = PENALTIES if self.penalty is None else (self.penalty,)
        return Penalties("penalty", values, features, features)


def _as_rows(shown: Any) -> Rows:
    return shown if isinstance(shown, Rows) else Rows(shown, np.arange(len(shown)))
