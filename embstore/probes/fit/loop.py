"""Running a plan: its poolings, its baselines, and then its classifiers."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import torch

from embstore.compute.lanes import fit_workers, within_memory
from embstore.probes.design.experiments import Design, NotRun
from embstore.probes.design.folds import TooLittleData
from embstore.probes.estimators.contract import Advance, Matrix
from embstore.probes.fit.baselines import JOINT, baseline_curves, baseline_jobs
from embstore.probes.fit.by_layer import ByLayer
from embstore.probes.fit.by_pooling import ByPooling
from embstore.probes.fit.curve import Curve
from embstore.probes.fit.ledger import Job, Ledger
from embstore.probes.fit.probes import Plan, Probe
from embstore.probes.fit.vectors import VectorSource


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


def run_plan(
    plan: Plan, device: torch.device, cache: Path | None, advance: Advance = lambda fits: None
) -> Run:
    """Finished fits are kept in `cache`, if there is one."""
    ledger, not_run = Ledger(plan.store.utterances, cache, advance), list(plan.not_run)
    pooled, means = _learn_poolings(plan, ledger, device)
    by_layer = [probe for probe in plan.probes if not probe.poolings]
    source, started = VectorSource(plan.store, by_layer), dict[Probe, ByLayer]()

    def probe_jobs() -> Iterator[Job]:
        for probe in sorted(by_layer, key=source.order):
            own = ByLayer(probe, ledger, plan.recipe.seed, probe.design.splits)
            try:
                yield from own.jobs(source, device)
                started[probe] = own
            except TooLittleData as error:
                reason = f"{probe.model} is undefined in {probe.pair.name} too often. {error}"
                not_run.append(NotRun(probe.design.name, reason))
        for probe, vectors in means.items():
            linear = replace(probe, layers=["mean"], min_max=False)
            started[probe] = ByLayer(linear, ledger, plan.recipe.seed, probe.design.splits)
            yield from started[probe].jobs_on(vectors)

    with fit_workers(device) as (pool, workers):
        pairs = dict.fromkeys((probe.design, probe.pair) for probe in plan.probes)
        jobs = chain.from_iterable(baseline_jobs(*each, ledger.utterances) for each in pairs)
        ledger.run(jobs, pool, 4 * workers)
        largest = max(map(_kernel_bytes, by_layer), default=0)
        ledger.run(probe_jobs(), pool, within_memory(2 * workers, largest))
    curves = {probe: started[probe].curve() for probe in plan.probes if probe in started}
    if not curves:
        raise TooLittleData(not_run[-1].reason)
    baselines = []
    for probe, leader in pooled.items():
        mean, name = curves[probe], f"{probe.classifier.NAME} on {probe.model}"
        curves[probe] = replace(leader, beside=mean.beside)
        baselines.append(replace(mean, model=name, encoder=probe.model, layers=[], beside=None))
    for design, pair in dict.fromkeys((probe.design, probe.pair) for probe in curves):
        baselines += baseline_curves(design, pair, ledger)
    return Run(plan, [*curves.values(), *baselines], not_run, str(device), ledger.new_fits)


def _learn_poolings(
    plan: Plan, ledger: Ledger, device: torch.device
) -> tuple[dict[Probe, Curve], dict[Probe, Matrix]]:
    """The curves of these probes, and their tokens' means over layers and time."""
    sharing: dict[object, list[Probe]] = defaultdict(list)
    for probe in (each for each in plan.probes if each.poolings):
        sharing[probe.model, probe.pair.test.window, *probe.layers].append(probe)
    curves, means = {}, {}
    for probes in sharing.values():
        window = ByPooling(probes, plan, ledger, device)
        with fit_workers(device, share_memory=True) as (pool, workers):
            ledger.run(window.jobs(), pool, 2 * workers)
        for probe in probes:
            curves[probe], means[probe] = window.curve(probe), window.means(probe)
        del window  # Before the next is read.
    return curves, means


def _kernel_bytes(probe: Probe) -> int:
    tokens = max(int(split.train.sum()) for split in probe.design.splits)
    return 8 * tokens**2 if probe.classifier.SHOWN == "gram" else 0
