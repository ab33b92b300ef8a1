"""Fits on their way to a worker: a GPU's lane or a core."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

from embstore.compute.shortage import in_halves
from embstore.probes.estimators.contract import Advance
from embstore.probes.fit.fits import Fit, Outcome, perform


@dataclass
class _Progress:
    """From another process, nothing is heard until the errand ends."""

    advance: Advance | None = None
    left: float = 0

    def __call__(self, fits: float) -> None:
        self.left -= fits
        if self.advance:
            self.advance(fits)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Progress, ()


@dataclass(frozen=True, eq=False)
class Errand:
    fits: dict[str, Fit]
    """By their keys."""
    progress: _Progress
    on_gpu: bool

    def run(self) -> list[Outcome]:
        fits = [*self.fits.values()]
        work = partial(perform, advance=self.progress)
        device = torch.device(fits[0].examples.device)
        return in_halves(device, work, fits) if self.on_gpu else work(fits)


def errands(fits: dict[str, Fit], advance: Advance) -> Iterator[Errand]:
    """A job's fits stay together, unless a GPU takes some. Then the rest get a core each."""
    gpu, cpu = {}, {}
    for key, fit in fits.items():
        if fit.examples.device == "cpu":
            cpu[key] = fit
        elif fit.estimator.ON_GPU:
            gpu[key] = fit
        else:
            cpu[key] = replace(fit, examples=replace(fit.examples, device="cpu"))
    for some in [gpu, *({key: fit} for key, fit in cpu.items())] if gpu else [cpu]:
        if some:
            counted = sum(fit.counted for fit in some.values())
            yield Errand(some, _Progress(advance, counted), some is gpu)
