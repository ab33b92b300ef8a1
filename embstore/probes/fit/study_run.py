"""Running a study's plan, and the curves that come of it."""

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
from embstore.probes.estimators.contract import Advance
from embstore.probes.estimators.svm_grid import kernel_bytes
from embstore.probes.fit.baselines import baseline_curves, baseline_jobs
from embstore.probes.fit.by_frame import ByFrame
from embstore.probes.fit.by_layer import ByLayer
from embstore.probes.fit.by_pooling import ByPooling
from embstore.probes.fit.by_step import ByStep
from embstore.probes.fit.curve import JOINT, Course, Curve
from embstore.probes.fit.fit_queue import FitQueue, Job
from embstore.probes.fit.frames import frame_counts
from embstore.probes.fit.study_plan import Plan, Probe
from embstore.probes.fit.vectors import Vectors, VectorSource


@dataclass(frozen=True)
class Run:
    plan: Plan
    curves: list[Curve]
    """Those of probes on whole windows, in the recipe's order, and then those of baselines."""
    not_run: list[NotRun]
    device: str
    new_fits: int
    """How many were not in the cache."""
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
        """All that is scored: the steps, and each curve's `family`."""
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
    queue = FitQueue(cache, advance)
    pooled, means = _learn_poolings(plan, queue, device)
    curves, left_out = _probe_layers(plan, queue, device, means)
    by_frame, courses = _probe_frames(plan, queue, device)
    curves |= by_frame
    if not curves and not courses:
        raise TooLittleData(left_out[-1].reason)
    baselines = []
    for probe, leader in pooled.items():
        # The classifier on the plain mean is a baseline of the poolings.
        mean, name = curves[probe], f"{probe.classifier.NAME} on {probe.model}"
        curves[probe] = replace(leader, besides=mean.besides)
        baselines.append(replace(mean, model=name, encoder=probe.model, layers=[], besides={}))
    firsts: dict[tuple[Design, WindowPair], Probe] = {}
    for probe in (each for each in plan.probes if each in curves or each.steps):
        firsts.setdefault((probe.design, probe.pair), probe)
    for place, probe in firsts.items():
        plain = baseline_curves(*place, queue)
        counts = frame_counts(probe) if probe in by_frame else None
        baselines += plain if counts is None else [each.for_each_frame(counts) for each in plain]
    ordered = [curves[probe] for probe in plan.probes if probe in curves] + baselines
    return Run(plan, ordered, plan.not_run + left_out, str(device), queue.new_fits, courses)


def _learn_poolings(
    plan: Plan, queue: FitQueue, device: torch.device
) -> tuple[dict[Probe, Curve], dict[Probe, Vectors]]:
    """The curves of the probes that have poolings, and their means over layers and time."""
    sharing: dict[object, list[Probe]] = defaultdict(list)
    for probe in (each for each in plan.probes if each.poolings):
        sharing[probe.model, probe.pair.test.window, *probe.layers].append(probe)
    curves, means = {}, {}
    for probes in sharing.values():
        window = ByPooling(probes, plan.store, queue, device)
        with fit_workers(device, share_memory=True) as (pool, workers):
            queue.run(window.jobs(), pool, 2 * workers)
        for probe in probes:
            curves[probe], means[probe] = window.curve(probe), window.means(probe)
        del window  # Before the next is read.
    return curves, means


def _probe_layers(
    plan: Plan, queue: FitQueue, device: torch.device, means: dict[Probe, Vectors]
) -> tuple[dict[Probe, Curve], list[NotRun]]:
    """Fit every probe's baselines, and then the classifiers on layers and on these `means`."""
    probes = [probe for probe in plan.probes if not probe.poolings and not probe.takes_frames]
    # In this order, few windows are held at a time.
    probes.sort(key=lambda probe: (probe.model, probe.pair.test.window, probe.pair.train.window))
    source, started, left_out = VectorSource(plan.store, probes), dict[Probe, ByLayer](), []

    def jobs() -> Iterator[Job]:
        for probe in probes:
            own = ByLayer(probe, queue)
            try:
                yield from own.jobs(*source.take(probe), device)
                started[probe] = own
            except TooLittleData as error:
                reason = f"{probe.model} is undefined in {probe.pair.name} too often. {error}"
                left_out.append(NotRun(probe.design.name, reason))
        for probe, vectors in means.items():
            started[probe] = ByLayer(replace(probe, layers=["mean"], min_max=False), queue)
            yield from started[probe].jobs(vectors, vectors, torch.device("cpu"))

    with fit_workers(device) as (pool, workers):
        pairs = dict.fromkeys((probe.design, probe.pair) for probe in plan.probes)
        queue.run(chain.from_iterable(baseline_jobs(*each) for each in pairs), pool, 4 * workers)
        largest = max(map(_kernel_bytes, probes), default=0)
        queue.run(jobs(), pool, within_memory(2 * workers, largest))
    return {probe: own.curve() for probe, own in started.items()}, left_out


def _probe_frames(
    plan: Plan, queue: FitQueue, device: torch.device
) -> tuple[dict[Probe, Curve], list[Course]]:
    """The curves of the probes with `each_frame`, and the time courses."""
    by_step = [ByStep(probe, plan.store, queue) for probe in plan.probes if probe.steps]
    framed = (probe for probe in plan.probes if probe.design.experiment.each_frame)
    by_frame = {probe: ByFrame(probe, plan, queue) for probe in framed}
    with fit_workers(device, share_memory=True) as (pool, workers), one_blas_thread():
        for own in list[ByStep | ByFrame]([*by_step, *by_frame.values()]):
            queue.run(own.jobs(device), pool, workers)
    curves = {probe: own.curve() for probe, own in by_frame.items()}
    return curves, [own.course() for own in by_step]


def _kernel_bytes(probe: Probe) -> int:
    tokens = max(int(split.train.sum()) for split in probe.design.splits)
    return kernel_bytes(tokens, probe.features) if probe.classifier.SHOWN == "gram" else 0
