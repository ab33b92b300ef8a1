"""Running a plan: its poolings, its baselines, and then its classifiers."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import torch

from embstore.compute.lanes import fit_workers, one_blas_thread, within_memory
from embstore.probes.design.experiments import Design, NotRun
from embstore.probes.design.folds import TooLittleData
from embstore.probes.design.window_pairs import WindowPair
from embstore.probes.estimators.contract import Advance, Matrix
from embstore.probes.fit.baselines import JOINT, baseline_curves, baseline_jobs
from embstore.probes.fit.by_frame import ByFrame
from embstore.probes.fit.by_layer import ByLayer
from embstore.probes.fit.by_pooling import ByPooling
from embstore.probes.fit.by_step import ByStep
from embstore.probes.fit.curve import Course, Curve
from embstore.probes.fit.fit_queue import FitQueue, Job
from embstore.probes.fit.frames import frame_counts
from embstore.probes.fit.study_plan import Plan, Probe
from embstore.probes.fit.vectors import VectorSource


@dataclass(frozen=True)
class Run:
    plan: Plan
    curves: list[Curve]
    """The probes', in the recipe's order, and then the baselines'."""
    not_run: list[NotRun]
    device: str
    new_fits: int
    courses: Sequence[Course] = ()

    @property
    def designs(self) -> list[Design]:
        return list(dict.fromkeys(curve.design for curve in self.curves))

    @property
    def probed(self) -> list[Curve]:
        return [curve for curve in self.curves if not curve.is_baseline]

    @property
    def steps(self) -> list[Curve]:
        return [step for course in self.courses for step in course.steps]

    @property
    def generalised(self) -> list[Curve]:
        return [step for course in self.courses for step in course.generalised]

    @property
    def fitted(self) -> list[Curve]:
        """All that a classifier learnt from a model: on whole windows, and on steps."""
        return [*self.probed, *self.steps]

    @property
    def drawn(self) -> list[Curve]:
        """All that a figure may show."""
        return [*self.steps, *self.generalised, *self.curves]

    @property
    def families(self) -> list[Curve]:
        """The steps, and the curves with any that belong to them."""
        whole = [each for curve in self.curves for each in curve.family]
        # The first sets the order of a table's columns.
        return [*whole, *self.steps] if self.probed else [*self.steps, *whole]

    def probes_of(self, design: Design) -> list[Curve]:
        return [curve for curve in self.probed if curve.design is design]

    def courses_of(self, design: Design) -> list[Course]:
        return [course for course in self.courses if course.steps[0].design is design]

    def baselines(self, curve: Curve) -> list[Curve]:
        return [each for each in self.curves if each.is_baseline_of(curve)]

    def joint(self, curve: Curve) -> Curve:
        return self.joints(curve)[0]

    def joints(self, curve: Curve) -> list[Curve]:
        """The one or two baselines against which a claim must hold."""
        return [each for each in self.baselines(curve) if each.model.startswith(JOINT)]


def run_plan(
    plan: Plan, device: torch.device, cache: Path | None, advance: Advance = lambda fits: None
) -> Run:
    """Finished fits are kept in `cache`, if there is one."""
    queue, not_run = FitQueue(plan.store.utterances, cache, advance), list(plan.not_run)
    pooled, means = _learn_poolings(plan, queue, device)
    by_layer = [probe for probe in plan.probes if not probe.poolings and not probe.takes_frames]
    by_step = {probe: ByStep(probe, plan, queue) for probe in plan.probes if probe.steps}
    by_frame = {
        probe: ByFrame(probe, plan, queue)
        for probe in plan.probes
        if probe.design.experiment.each_frame
    }
    source, started = VectorSource(plan.store, by_layer), dict[Probe, ByLayer]()

    def probe_jobs() -> Iterator[Job]:
        for probe in sorted(by_layer, key=source.order):
            own = ByLayer(probe, queue, plan.recipe.seed, probe.design.splits)
            try:
                yield from own.jobs(source, device)
                started[probe] = own
            except TooLittleData as error:
                reason = f"{probe.model} is undefined in {probe.pair.name} too often. {error}"
                not_run.append(NotRun(probe.design.name, reason))
        for probe, vectors in means.items():
            linear = replace(probe, layers=["mean"], min_max=False)
            started[probe] = ByLayer(linear, queue, plan.recipe.seed, probe.design.splits)
            yield from started[probe].jobs_on(vectors)

    with fit_workers(device) as (pool, workers):
        pairs = dict.fromkeys((probe.design, probe.pair) for probe in plan.probes)
        jobs = chain.from_iterable(baseline_jobs(*each, queue.utterances) for each in pairs)
        queue.run(jobs, pool, 4 * workers)
        largest = max(map(_kernel_bytes, by_layer), default=0)
        queue.run(probe_jobs(), pool, within_memory(2 * workers, largest))
    if by_step or by_frame:
        with fit_workers(device, share_memory=True) as (pool, workers), one_blas_thread():
            fitters: list[ByStep | ByFrame] = [*by_step.values(), *by_frame.values()]
            for own in fitters:
                queue.run(own.jobs(device), pool, workers)
    done = started | by_frame
    curves = {probe: done[probe].curve() for probe in plan.probes if probe in done}
    if not curves and not by_step:
        raise TooLittleData(not_run[-1].reason)
    baselines = []
    for probe, leader in pooled.items():
        mean, name = curves[probe], f"{probe.classifier.NAME} on {probe.model}"
        curves[probe] = replace(leader, besides=mean.besides)
        baselines.append(replace(mean, model=name, encoder=probe.model, layers=[], besides={}))
    leading: dict[tuple[Design, WindowPair], Probe] = {}
    for probe in (each for each in plan.probes if each in curves or each in by_step):
        leading.setdefault((probe.design, probe.pair), probe)
    for place, probe in leading.items():
        plain = baseline_curves(*place, queue)
        counts = frame_counts(probe) if probe in by_frame else None
        baselines += plain if counts is None else [each.for_each_frame(counts) for each in plain]
    courses = [each.course() for each in by_step.values()]
    return Run(plan, [*curves.values(), *baselines], not_run, str(device), queue.new_fits, courses)


def _learn_poolings(
    plan: Plan, queue: FitQueue, device: torch.device
) -> tuple[dict[Probe, Curve], dict[Probe, Matrix]]:
    """The curves of these probes, and their tokens' means over layers and time."""
    sharing: dict[object, list[Probe]] = defaultdict(list)
    for probe in (each for each in plan.probes if each.poolings):
        sharing[probe.model, probe.pair.test.window, *probe.layers].append(probe)
    curves, means = {}, {}
    for probes in sharing.values():
        window = ByPooling(probes, plan, queue, device)
        with fit_workers(device, share_memory=True) as (pool, workers):
            queue.run(window.jobs(), pool, 2 * workers)
        for probe in probes:
            curves[probe], means[probe] = window.curve(probe), window.means(probe)
        del window  # Before the next is read.
    return curves, means


def _kernel_bytes(probe: Probe) -> int:
    tokens = max(int(split.train.sum()) for split in probe.design.splits)
    return 8 * tokens**2 if probe.classifier.SHOWN == "gram" else 0
