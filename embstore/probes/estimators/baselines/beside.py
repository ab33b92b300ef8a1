"""What a layer adds beside the baselines, and which layer the training speakers would choose.

Both rest on linear probes, since trying the probe's own classifier on held-out training speakers
would double the cost of a run. Other folds' scores cannot serve: they were trained on this fold.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from embstore.probes.estimators.contract import (
    Estimator,
    Examples,
    Floats,
    Matrix,
    MinMax,
    Model,
    Prediction,
)
from embstore.probes.estimators.gram import Gram, as_gram
from embstore.probes.estimators.linear import Basis, Linear
from embstore.probes.estimators.moments import Lesson, Moments, Penalties, sharing_cells

SHRINKAGES = (2000, 20, 2, 0.2, 0.02)
"""Penalties for each training token. The first, which wins a tie, all but drops the features."""

WithEvidence = tuple[Gram | Matrix, Floats]
"""What the probe's classifier is shown, and the joint baseline's evidence on the same tokens."""


@dataclass(frozen=True)
class BesideModel(Model):
    min_max: MinMax | None
    anchors: Gram | None
    """The training tokens, if the weights are on products with them."""
    linear: Linear
    loss_alone: float
    """The development loss without the baseline."""

    def predict(self, inputs: tuple[Any, Floats]) -> Prediction:
        shown = self.min_max(inputs[0]) if self.min_max else inputs[0]
        if self.anchors:
            shown = as_gram(shown).products(self.anchors)
        elif isinstance(shown, Gram):
            shown = shown.own_vectors()
        return self.linear.predict(np.hstack([shown, inputs[1]]))

    def notes(self, inputs: WithEvidence) -> dict[str, NDArray[Any]]:
        return {"loss_alone": np.array(self.loss_alone)}


@dataclass(frozen=True)
class Beside(Estimator[WithEvidence]):
    """A linear probe on a layer's vectors together with the joint baseline's prediction."""

    as_kernel: bool = False
    """Whether features keep their relative sizes, as in a Gram matrix, or are standardised."""

    def learn(self, examples: Examples[tuple[Any, Floats]]) -> Model:
        (shown, evidence), labels, inner = examples.inputs, examples.labels, examples.inner
        min_max = MinMax.of(shown) if examples.min_max else None
        shown = min_max(shown) if min_max else shown
        basis, anchors = (
            _kernel_basis(shown) if self.as_kernel else (Basis.standardised(shown), None)
        )
        train, width = np.hstack([basis.train, evidence]), basis.train.shape[1]
        alone = Penalties(
            "penalty per token", SHRINKAGES, width, width, standardise=False, equal_priors=True
        )
        # The baseline's columns go unpenalised, or hundreds of features would drown them.
        together, every = replace(alone, free=evidence.shape[1]), np.arange(len(labels))
        [(cells, [lesson])] = sharing_cells([Lesson.of(every, inner, len(labels))])
        moments = Moments(labels, cells, together, examples.device)
        moments.add(train, every)
        linear = basis.on_inputs(moments.fit(lesson, together))
        loss = float(moments.errors(inner, alone).min())
        return BesideModel(min_max, anchors, linear, loss, development_loss=linear.development_loss)


def _kernel_basis(shown: Gram | Matrix) -> tuple[Basis, Gram | None]:
    gram = as_gram(shown)
    anchors = gram.alone() if gram.features > len(gram) else None
    basis = (
        Basis.of_products(gram.products(gram))
        if anchors
        else Basis(gram.own_vectors(), np.zeros(gram.features), lambda weights: weights)
    )
    spread = np.sqrt(basis.train.var(axis=0).sum() / gram.features) or 1
    return Basis(basis.train / spread, basis.origin, lambda w: basis.back(w) / spread), anchors
