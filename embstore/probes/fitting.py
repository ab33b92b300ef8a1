"""Running a plan's fits, or finding them done."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch

from embstore.compute.lanes import fit_workers, one_blas_thread
from embstore.compute.threads import map_ahead
from embstore.probes.attentive.fitting import run_pooled
from embstore.probes.baselines import baseline_curves
from embstore.probes.classifiers import Classifier
from embstore.probes.classifiers.fit import Fit, GramFit, Outcome, Targets
from embstore.probes.curve import Curve
from embstore.probes.design import Design, NotRun
from embstore.probes.fit_cache import fit_key, load_outcome, save_outcome
from embstore.probes.folds import Split, TooLittleData
from embstore.probes.inputs import Inputs
from embstore.probes.plan import Plan, Probe
from embstore.probes.vectors import VectorSource
from embstore.schemas.layers import Layer

_Job = tuple[str, Classifier, Fit | GramFit]


@dataclass(frozen=True)
class Run:
    plan: Plan
    curves: list[Curve]
    """The probes', in the recipe's order, and then the baselines'."""
    not_run: list[NotRun]
    device: str
    new_fits: int

    @property
    def designs(self) -> list[Design]:
        return list(dict.fromkeys(curve.design for curve in self.curves))

    @property
    def probed(self) -> list[Curve]:
        return [curve for curve in self.curves if not curve.is_baseline]

    @property
    def families(self) -> list[Curve]:
        """The curves, and the poolings from which any of them was chosen."""
        return [each for curve in self.curves for each in curve.family]

    def probes_of(self, design: Design) -> list[Curve]:
        return [curve for curve in self.probed if curve.design is design]

    def baselines(self, curve: Curve) -> list[Curve]:
        return [each for each in self.curves if each.is_baseline_of(curve)]


@dataclass
class _Started:
    """A probe whose fits have been handed out."""

    splits: list[Split]
    undefined: int
    fits: list[tuple[list[Layer], Split, str]] = field(default_factory=list)


def run_plan(
    plan: Plan,
    device: torch.device,
    cache: Path,
    advance: Callable[[float], None] = lambda fits: None,
) -> Run:
    by_layer = [probe for probe in plan.probes if not probe.poolings]
    source, not_run = VectorSource(plan.store, by_layer), list(plan.not_run)
    started: dict[Probe, _Started] = {}
    outcomes: dict[str, Outcome | None] = {}

    def jobs() -> Iterator[_Job]:
        for probe in sorted(by_layer, key=source.order):
            try:
                started[probe], fits = _start(probe, source, plan, device)
            except TooLittleData as error:
                reason = f"{probe.model} is undefined in {probe.view.name} too often. {error}"
                not_run.append(NotRun(probe.design.name, reason))
                continue
            for layers, split, fit in fits:
                key = fit_key(probe.classifier, fit)
                started[probe].fits.append((layers, split, key))
                if key not in outcomes:
                    outcomes[key] = load_outcome(cache, key, Outcome)
                    if outcomes[key] is None:
                        yield key, probe.classifier, fit
                        continue
                advance(len(layers))

    pooled, linear, new_fits = run_pooled(plan, device, cache, advance)
    with fit_workers(device) as (pool, workers):
        for key, outcome in map_ahead(pool, _run_job, jobs(), 3 * workers):
            save_outcome(cache, key, outcome)
            outcomes[key] = outcome
            new_fits += len(outcome.converged)
            advance(len(outcome.converged))
    done = [probe for probe in plan.probes if probe in started or probe in pooled]
    if not done:
        raise TooLittleData(not_run[-1].reason)
    curves = [pooled.get(probe) or _curve(probe, started[probe], outcomes) for probe in done]
    curves += linear
    with one_blas_thread():
        for design, view in dict.fromkeys((probe.design, probe.view) for probe in done):
            curves += baseline_curves(design, view, plan.store.utterances)
    return Run(plan, curves, not_run, str(device), new_fits)


def _run_job(job: _Job) -> tuple[str, Outcome]:
    key, classifier, fit = job
    return key, classifier(fit)


def _start(
    probe: Probe, source: VectorSource, plan: Plan, device: torch.device
) -> tuple[_Started, Iterator[tuple[list[Layer], Split, Fit | GramFit]]]:
    design, view, experiment = probe.design, probe.view, probe.design.experiment
    vectors = {side: source.take(probe, side) for side in view.sides}
    train, test = vectors[view.train], vectors[view.test]
    splits = design.splits_within(train.defined, test.defined)
    undefined = (view.train.rows & ~train.defined) | (view.test.rows & ~test.defined)
    inputs = Inputs(train, test, probe.min_max, str(device))
    # A GPU takes all layers of a fold at once. A core takes one, which fits its cache.
    together = device.type == "cuda" and experiment.statistic != "frames"
    stacks = (
        train.features.layer_groups()
        if together and not probe.classifier.takes_gram
        else [[layer] for layer in probe.layers]
    )

    def fit(layers: list[Layer], split: Split) -> Fit | GramFit:
        centre, scale = _standardisation(design, split)
        labels: Targets = design.targets[split.train]
        labels = (labels - centre) / scale if design.label_type == "number" else labels
        voices, seed = design.speakers[split.train], plan.recipe.seed
        if probe.classifier.takes_gram:
            gram, train_rows, test_rows = inputs.gram(layers[0], split)
            return GramFit(gram, train_rows, labels, voices, test_rows, seed)
        seen, unseen = inputs.vectors(layers, split)
        return Fit(seen, labels, voices, unseen, seed, str(device))

    fits = ((layers, split, fit(layers, split)) for layers in stacks for split in splits)
    return _Started(splits, int(undefined.sum())), fits


def _standardisation(design: Design, split: Split) -> tuple[float, float]:
    """So that a probe learns hertz as well as seconds."""
    if design.label_type == "classes":
        return 0, 1
    numbers = design.targets[split.train].astype(np.float64)
    return float(numbers.mean()), float(numbers.std()) or 1


def _curve(probe: Probe, started: _Started, outcomes: dict[str, Outcome | None]) -> Curve:
    design = probe.design
    predicted, unconverged = np.full((len(probe.layers), design.tokens.height), np.nan), 0
    chosen = []
    for layers, split, key in started.fits:
        outcome = outcomes[key]
        assert outcome is not None
        centre, scale = _standardisation(design, split)
        for layer, row in zip(layers, outcome.predicted, strict=True):
            predicted[probe.layers.index(layer), split.test] = centre + scale * row
        chosen += [
            {"layer": str(layer), "fold": split.fold} | json.loads(settings)
            for layer, settings in zip(layers, outcome.chosen, strict=False)
        ]
        unconverged += sum(not each for each in outcome.converged)
    return Curve(
        *(design, probe.model, probe.encoder, probe.view.name, probe.layers),
        *(started.splits, predicted, unconverged, started.undefined),
        chosen=chosen,
    )
