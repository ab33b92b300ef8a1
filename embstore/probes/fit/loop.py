"""Running a plan's fits, or finding them done."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from embstore.compute.lanes import fit_workers, one_blas_thread, within_memory
from embstore.compute.threads import map_ahead
from embstore.probes.design.experiments import Design, NotRun
from embstore.probes.design.folds import Mask, Split, TooLittleData
from embstore.probes.design.sides import View
from embstore.probes.estimators.beside import Beside, fit_beside
from embstore.probes.estimators.fit import Fit, GramFit, Outcome, Targets
from embstore.probes.estimators.joint import Covariates, Joint, fit_joint
from embstore.probes.estimators.linear import Floats
from embstore.probes.fit.baselines import JOINT, baseline_curves, covariates
from embstore.probes.fit.cache import digest_of, fit_key, load_outcome, save_outcome
from embstore.probes.fit.curve import Curve, spread
from embstore.probes.fit.pooled_loop import run_pooled
from embstore.probes.fit.probes import Plan, Probe
from embstore.probes.fit.shown import Inputs
from embstore.probes.fit.vectors import VectorSource
from embstore.schemas.layers import Layer

_Fits = Iterator[tuple[list[Layer], Split, Fit | GramFit]]
_MEAN: list[Layer] = ["mean"]
"""Beside learned poolings, linear probes see one vector: the mean over layers and time."""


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
        """The curves, with those that they were chosen from or that follow from them."""
        return [each for curve in self.curves for each in curve.family]

    def probes_of(self, design: Design) -> list[Curve]:
        return [curve for curve in self.probed if curve.design is design]

    def baselines(self, curve: Curve) -> list[Curve]:
        return [each for each in self.curves if each.is_baseline_of(curve)]

    def joint(self, curve: Curve) -> Curve:
        """The baseline against which claims are made."""
        return next(each for each in self.baselines(curve) if each.model == JOINT)


@dataclass
class _Started:
    """A probe whose fits have been handed out."""

    splits: list[Split]
    undefined: int
    fits: list[tuple[list[Layer], Split, str, str]] = field(default_factory=list)
    """With the keys of the classifier's `Outcome` and of the linear probes' `Beside`."""


@dataclass(frozen=True)
class _Job:
    key: str
    kind: type[Outcome | Joint | Beside]
    task: Callable[[], Any]
    fits: int = 0
    """How many of the fits that a run reports it stands for."""


def run_plan(
    plan: Plan,
    device: torch.device,
    cache: Path,
    advance: Callable[[float], None] = lambda fits: None,
) -> Run:
    by_layer = [probe for probe in plan.probes if not probe.poolings]
    source, not_run = VectorSource(plan.store, by_layer), list(plan.not_run)
    started: dict[Probe, _Started] = {}
    joint_keys: dict[tuple[Design, View], list[str]] = {}
    done: dict[str, Any] = {}

    def joints(design: Design, view: View) -> list[Joint]:
        return [done[key] for key in joint_keys[design, view]]

    def joint_jobs() -> Iterator[_Job]:
        for design, view in dict.fromkeys((probe.design, probe.view) for probe in plan.probes):
            shown = covariates(design, view, plan.store.utterances)
            jobs = list(map(partial(_joint_job, design), design.splits, shown))
            joint_keys[design, view] = [job.key for job in jobs]
            yield from jobs

    def probe_jobs() -> Iterator[_Job]:
        for probe in sorted(by_layer, key=source.order):
            try:
                started[probe], fits = _start(probe, source, plan, device)
            except TooLittleData as error:
                reason = f"{probe.model} is undefined in {probe.view.name} too often. {error}"
                not_run.append(NotRun(probe.design.name, reason))
                continue
            yield from fit_jobs(probe, fits)
        for probe, own in means.items():
            started[probe] = _Started(probe.design.splits, 0)
            yield from fit_jobs(probe, _mean_fits(probe, own, plan.recipe.seed))

    def fit_jobs(probe: Probe, fits: _Fits) -> Iterator[_Job]:
        for layers, split, fit in fits:
            key = fit_key(probe.classifier, fit)
            beside = _beside_job(probe.design, split, fit, key, joints(probe.design, probe.view))
            started[probe].fits.append((layers, split, key, beside.key))
            counted = 0 if probe.poolings else len(layers)
            yield _Job(key, Outcome, partial(probe.classifier, fit), counted)
            yield beside

    def undone(jobs: Iterator[_Job]) -> Iterator[_Job]:
        for job in jobs:
            if job.key not in done:
                done[job.key] = load_outcome(cache, job.key, job.kind)
                if done[job.key] is None:
                    yield job
                    continue
            advance(job.fits)

    pooled, means, new_fits = run_pooled(plan, device, cache, advance)
    with fit_workers(device) as (pool, workers):
        ahead = within_memory(4 * workers, max(map(_kernel_bytes, by_layer), default=0))
        for stage in (joint_jobs(), probe_jobs()):
            for key, outcome, fits in map_ahead(pool, _run_job, undone(stage), ahead):
                save_outcome(cache, key, outcome)
                done[key] = outcome
                new_fits += fits
                advance(fits)
    probes = [probe for probe in plan.probes if probe in started]
    if not probes:
        raise TooLittleData(not_run[-1].reason)
    linear = {probe: _curve(replace(probe, layers=_MEAN), started[probe], done) for probe in pooled}
    curves = [
        replace(pooled[probe], beside=linear[probe].beside)
        if probe in pooled
        else _curve(probe, started[probe], done)
        for probe in probes
    ]
    curves += map(_as_baseline, linear, linear.values())
    with one_blas_thread():
        for design, view in dict.fromkeys((probe.design, probe.view) for probe in probes):
            curves += baseline_curves(design, view, plan.store.utterances, joints(design, view))
    return Run(plan, curves, not_run, str(device), new_fits)


def _kernel_bytes(probe: Probe) -> int:
    tokens = max(int(split.train.sum()) for split in probe.design.splits)
    return 8 * tokens**2 if probe.classifier.takes_gram else 0


def _run_job(job: _Job) -> tuple[str, Any, int]:
    return job.key, job.task(), job.fits


def _joint_job(design: Design, split: Split, shown: Covariates) -> _Job:
    labels, inner = design.targets[split.train], design.inner_splits(split)
    key = digest_of(vars(shown).values(), [labels], _masks(inner))
    return _Job(key, Joint, partial(fit_joint, shown, labels, inner))


def _beside_job(
    design: Design, split: Split, fit: Fit | GramFit, fit_name: str, joints: list[Joint]
) -> _Job:
    """`split` is one of the design's, less any tokens whose vectors are undefined."""
    pairs = zip(design.splits, joints, strict=True)
    whole, joint = next(pair for pair in pairs if (pair[0].test & split.test).any())
    centre, scale = _standardisation(design, split)
    seen = (joint.seen[split.train[whole.train]] - centre) / scale
    unseen = (joint.unseen[split.test[whole.test]] - centre) / scale
    if design.label_type == "number":
        unseen = np.concatenate([unseen, seen])
    inner = design.inner_splits(split)
    key = digest_of([fit_name, seen, unseen], _masks(inner))
    return _Job(key, Beside, partial(fit_beside, fit, inner, seen, unseen))


def _masks(splits: list[Split]) -> list[Mask]:
    return [mask for split in splits for mask in (split.train, split.test)]


def _start(
    probe: Probe, source: VectorSource, plan: Plan, device: torch.device
) -> tuple[_Started, _Fits]:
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
        seed = plan.recipe.seed
        if not probe.classifier.takes_gram:
            return _vector_fit(design, split, *inputs.vectors(layers, split), seed, str(device))
        gram, train_rows, test_rows = inputs.gram(layers[0], split)
        if design.label_type == "number":
            test_rows = np.concatenate([test_rows, train_rows])
        voices = design.speakers[split.train]
        return GramFit(gram, train_rows, _labels(design, split), voices, test_rows, seed)

    fits = ((layers, split, fit(layers, split)) for layers in stacks for split in splits)
    return _Started(splits, int(undefined.sum())), fits


def _mean_fits(probe: Probe, means: NDArray[np.float32], seed: int) -> _Fits:
    for split in probe.design.splits:
        seen, unseen = means[None, split.train], means[None, split.test]
        yield _MEAN, split, _vector_fit(probe.design, split, seen, unseen, seed, "cpu")


def _vector_fit(
    design: Design,
    split: Split,
    seen: NDArray[np.float32],
    unseen: NDArray[np.float32],
    seed: int,
    device: str,
) -> Fit:
    if design.label_type == "number":  # Guesses on the training tokens give the fit's spread.
        unseen = np.concatenate([unseen, seen], axis=1)
    return Fit(seen, _labels(design, split), design.speakers[split.train], unseen, seed, device)


def _labels(design: Design, split: Split) -> Targets:
    centre, scale = _standardisation(design, split)
    labels: Targets = design.targets[split.train]
    return (labels - centre) / scale if design.label_type == "number" else labels


def _as_baseline(probe: Probe, linear: Curve) -> Curve:
    name = f"{probe.classifier.module.NAME} on {probe.model}"
    return replace(linear, model=name, encoder=probe.model, layers=[], beside=None)


def _standardisation(design: Design, split: Split) -> tuple[float, float]:
    """So that a probe learns hertz as well as seconds."""
    if design.label_type == "classes":
        return 0, 1
    numbers = design.targets[split.train].astype(np.float64)
    return float(numbers.mean()), float(numbers.std()) or 1


def _curve(probe: Probe, started: _Started, done: dict[str, Any]) -> Curve:
    design, shape = probe.design, (len(probe.layers), probe.design.tokens.height)
    # The first two hold the predictions, and then their fits' spreads.
    alone, together, (errors, errors_alone) = np.full((3, 2, *shape), np.nan)
    chosen, unconverged = [], 0
    for layers, split, *keys in started.fits:
        outcome, beside = (done[key] for key in keys)
        cells = np.ix_(np.array([*map(probe.layers.index, layers)]), split.test)
        centre, scale = _standardisation(design, split)
        for (predicted, spreads), each in ((alone, outcome), (together, beside)):
            guesses = scale * each.predicted.astype(np.float64)
            predicted[cells] = centre + guesses[:, : split.test.sum()]
            spreads[cells] = spread(guesses)
        errors[cells], errors_alone[cells] = beside.error[:, None], beside.error_alone[:, None]
        chosen += [
            {"layer": str(layer), "fold": split.fold} | json.loads(settings)
            for layer, settings in zip(layers, outcome.chosen, strict=False)
        ]
        unconverged += sum(not each for each in outcome.converged)

    def choice(name: str, rows: Floats, errors: Floats) -> Curve:
        """Each token's prediction from the layer with the least error in its own split."""
        least = errors.argmin(axis=0)
        predicted, spreads = np.take_along_axis(rows, least[None, None], axis=1)
        return Curve(
            *(design, name, probe.encoder, probe.view.name, [], started.splits, predicted),
            spreads=spreads,
            picks=[probe.layers[least[split.test][0]] for split in started.splits],
        )

    best = choice(f"{probe.model}, chosen layer", alone, errors_alone)
    return Curve(
        *(design, probe.model, probe.encoder, probe.view.name, probe.layers),
        *(started.splits, alone[0]),
        unconverged=unconverged,
        undefined=started.undefined,
        spreads=alone[1],
        chosen=chosen,
        best=best if len(probe.layers) > 1 else None,
        beside=choice(f"{probe.model} beside all baselines", together, errors),
    )
