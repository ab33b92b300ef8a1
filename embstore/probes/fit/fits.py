"""One fit and its test, as a worker is sent it, and what comes back."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from embstore.probes.estimators.closed_form import Rows
from embstore.probes.estimators.contract import Advance, Estimator, Examples, Fitted, Matrix
from embstore.probes.fit.curve import spread

Outcome = dict[str, NDArray[Any]]
"""A model's notes, its `chosen` settings as JSON, and its share of each array of a `Curve`."""


class Elsewhere:
    """Further vectors to test on. Many fits share them, so their name in a key is made once."""

    def __init__(self, vectors: Matrix) -> None:
        self.vectors, self._digest = vectors, hashlib.sha256(vectors.data).hexdigest()

    def __repr__(self) -> str:
        return self._digest


@dataclass(frozen=True)
class Fit:
    estimator: Estimator[Any]
    examples: Examples[Any]
    test: Any
    """The test tokens' inputs. Their labels never leave the design."""
    counted: bool = field(default=False, compare=False)
    """Whether it is one of the fits that a run reports, and not a baseline's."""
    elsewhere: Elsewhere | None = None


def perform(fits: Sequence[Fit], advance: Advance = lambda share: None) -> list[Outcome]:
    """Those of one kind of estimator are fitted together."""
    outcomes: dict[int, Outcome] = {}
    for kind in dict.fromkeys(type(fit.estimator) for fit in fits):
        own = [fit for fit in fits if type(fit.estimator) is kind]
        fitted = kind.fit_together([(fit.estimator, fit.examples) for fit in own], advance)
        outcomes.update(zip(map(id, own), map(_tested, own, fitted), strict=True))
    return [outcomes[id(fit)] for fit in fits]


def _tested(fit: Fit, fitted: Fitted) -> Outcome:
    examples, model, tested = fit.examples, fitted.model, fitted.predict(fit.test)
    outcome: dict[str, Any] = {"predicted": tested.values, "converged": model.converged}
    if examples.is_number:
        seen = examples.development[0] if examples.development else examples.inputs
        others = fitted.predict(seen.vectors[seen.places] if isinstance(seen, Rows) else seen)
        guesses = np.concatenate([tested.values, others.values]).astype(np.float64)
        outcome["spreads"] = spread(guesses, float(examples.labels.mean()))
    if tested.probabilities is not None:
        classes = tested.values.astype(np.int64)
        outcome["probability"] = tested.probabilities[np.arange(len(classes)), classes]
    if fit.elsewhere:
        kind = np.float32 if examples.is_number else np.min_scalar_type(examples.labels.max())
        outcome["elsewhere"] = fitted.guess(fit.elsewhere.vectors).astype(kind)
    if model.development_loss is not None:
        outcome["development_loss"] = model.development_loss * fitted.labels.unit**2
    outcome |= model.notes(fit.test) | {"chosen": json.dumps(model.chosen)}
    return {name: np.asarray(value) for name, value in outcome.items()}
