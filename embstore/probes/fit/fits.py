"""Fits as a worker is sent them, each with its test, and what comes back."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from embstore.compute.shortage import in_halves
from embstore.probes.estimators.closed_form import Rows
from embstore.probes.estimators.contract import Advance, Estimator, Examples, Fitted, Matrix
from embstore.probes.fit.curve import spread

Outcome = dict[str, NDArray[Any]]
"""All that is kept of a fit: its share of a `Curve`'s arrays, its `chosen` settings, its notes."""


class Elsewhere:
    """The frames of all steps, to test on with `generalise`. Many fits share their one digest."""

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


@dataclass
class _Progress:
    """Reports fits as they advance. A copy in another process is silent, and the rest is `left`."""

    advance: Advance | None = None
    left: float = 0

    def __call__(self, fits: float) -> None:
        self.left -= fits
        if self.advance:
            self.advance(fits)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Progress, ()


@dataclass(frozen=True, eq=False)
class FitGroup:
    """The fits that one core, or one lane of a GPU, does together."""

    fits: dict[str, Fit]
    """By their keys."""
    progress: _Progress
    on_gpu: bool

    def run(self) -> list[Outcome]:
        fits, work = [*self.fits.values()], partial(perform, advance=self.progress)
        device = torch.device(fits[0].examples.device)
        return in_halves(device, work, fits) if self.on_gpu else work(fits)


def fit_groups(fits: dict[str, Fit], advance: Advance) -> Iterator[FitGroup]:
    """A job's fits stay together, unless a GPU takes some. Then the rest get a core each."""
    gpu, cpu = {}, {}
    for key, fit in fits.items():
        if fit.estimator.ON_GPU and fit.examples.device != "cpu":
            gpu[key] = fit
        else:
            cpu[key] = replace(fit, examples=replace(fit.examples, device="cpu"))
    groups = [gpu, *({key: fit} for key, fit in cpu.items())] if gpu else [cpu]
    for group in filter(None, groups):
        counted = sum(fit.counted for fit in group.values())
        yield FitGroup(group, _Progress(advance, counted), group is gpu)


def perform(fits: Sequence[Fit], advance: Advance = lambda share: None) -> list[Outcome]:
    """Train and test each fit. Those of one kind of estimator are trained together."""
    outcomes: dict[int, Outcome] = {}
    for kind in dict.fromkeys(type(fit.estimator) for fit in fits):
        own = [fit for fit in fits if type(fit.estimator) is kind]
        fitted = kind.fit_together([(fit.estimator, fit.examples) for fit in own], advance)
        outcomes.update(zip(map(id, own), map(_tested, own, fitted, strict=True), strict=True))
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
