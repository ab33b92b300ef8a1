"""A time course: the fits of a classifier on each layer at each step of an anchored window."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from embstore.probes.estimators.closed_form import Rows
from embstore.probes.estimators.contract import Matrix
from embstore.probes.fit.curve import Course, Curve
from embstore.probes.fit.fit_queue import FitQueue, Job
from embstore.probes.fit.fits import Elsewhere
from embstore.probes.fit.frames import FrameSource, frame_counts
from embstore.probes.fit.study_plan import Probe, grid_of
from embstore.store.read.reader import Store
from embstore.store.read.spans import locate


class ByStep:
    """A step is one frame of each token. Neighbours' windows overlap, and share their frames."""

    def __init__(self, probe: Probe, store: Store, queue: FitQueue) -> None:
        self._probe, self._store, self._queue = probe, store, queue
        design, used = probe.design, probe.pair.test.rows
        first, counts = probe.frames[0]["first_frame"].to_numpy(), frame_counts(probe)[used]
        # Number the distinct frames of all windows, and find each token's first among them.
        keys = design.codes("utterance")[used] * 2**32 + first
        within = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
        distinct = np.unique(keys.repeat(counts) + within)
        self._count, self._firsts = len(distinct), np.zeros(len(used), np.int64)
        self._firsts[used] = np.searchsorted(distinct, keys)

        windows = list(probe.steps.values())
        spans = locate(probe.pair.test.spans, store.utterances, windows[0])
        start, end = spans["start"].to_numpy(), spans["end"].to_numpy()
        grid = grid_of(store, probe.model, probe.layers[0])
        # (step, token): a row of a layer's distinct frames.
        self._rows = np.tile(self._firsts, (len(windows), 1))
        for rows, window in zip(self._rows, windows, strict=True):
            rows[used] += (window.select(start, end, first + counts, grid).first - first).clip(0)
        self._tested = [np.unique(self._rows[:, split.test]) for split in design.splits]

    def jobs(self, device: torch.device) -> Iterator[Job]:
        probe, design = self._probe, self._probe.design
        shares, splits = probe.classifier.SHOWN == "moments", design.splits
        inner = [design.shared_inner_splits(split, splits) for split in splits]
        for row, layer in enumerate(probe.layers):
            source = FrameSource(self._store, probe, [layer])
            frames = source.gathered(self._firsts, self._count)
            others = self._elsewhere(frames)
            for time_ms, rows in zip(probe.steps, self._rows, strict=True):
                vectors, job = frames[rows], Job()
                for number, split in enumerate(splits):
                    train = np.flatnonzero(split.train)
                    inputs = Rows(vectors, train) if shares else vectors[train]
                    examples = probe.examples(inputs, split, inner[number], device)
                    fit = probe.fit(examples, vectors[split.test], others[number])
                    job[(probe, time_ms), row, number] = fit
                yield job

    def course(self) -> Course:
        probe = self._probe
        place = probe.design, probe.pair, probe.design.splits
        steps = [
            self._queue.curve((probe, time_ms), *place, **probe.names, time_ms=time_ms)
            for time_ms in probe.steps
        ]
        generalises = probe.design.experiment.generalise
        return Course(steps, [*map(self._generalised, steps)] if generalises else [])

    def _elsewhere(self, frames: Matrix) -> list[Elsewhere | None]:
        generalises = self._probe.design.experiment.generalise
        return [Elsewhere(frames[rows]) if generalises else None for rows in self._tested]

    def _generalised(self, step: Curve) -> Curve:
        """The step's curve, with a row for each layer and each step that it was tested at."""
        times = list(self._probe.steps)
        table = self._queue.outcomes((self._probe, step.time_ms))
        predicted = np.zeros((len(table), *self._rows.shape), table[0][0]["elsewhere"].dtype)
        for number, (split, tested) in enumerate(zip(step.splits, self._tested, strict=True)):
            places = np.searchsorted(tested, self._rows[:, split.test])
            predicted[..., split.test] = [row[number]["elsewhere"][places] for row in table]
        # At its own step it has the time course's predictions, which were made with more digits.
        predicted[:, times.index(step.time_ms or 0)] = np.nan_to_num(step.predicted)
        is_number = step.design.label_type == "number"
        return replace(
            step,
            predicted=predicted.reshape(-1, predicted.shape[2]),
            spreads=step.spreads.repeat(len(times), axis=0) if is_number else step.spreads,
            test_times_ms=times,
        )
