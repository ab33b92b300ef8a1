"""A probe whose examples are frames, each with its token's label.

A closed form streams them, once to gather moments and once to test. Another classifier is
given one layer's frames in memory.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch

from embstore.compute.devices import local_device, release_memory
from embstore.compute.lanes import lane_count, lanes, one_blas_thread
from embstore.compute.shortage import in_halves
from embstore.compute.stopping import stop_if_abandoned
from embstore.compute.threads import map_as_ended
from embstore.probes.design.folds import Split
from embstore.probes.estimators.closed_form import ClosedForm
from embstore.probes.estimators.contract import Examples
from embstore.probes.estimators.linear import Linear
from embstore.probes.estimators.moments import Lesson, Moments, sharing_cells
from embstore.probes.fit.best import best_layer
from embstore.probes.fit.curve import Curve
from embstore.probes.fit.fit_queue import FitQueue, Job
from embstore.probes.fit.fits import Fit, Outcome
from embstore.probes.fit.frames import FrameSource, frame_counts
from embstore.probes.fit.study_plan import Plan, Probe

_FEATURES_AT_ONCE = 2400
"""Of the layers that one lane reads together. This bounds its moments' memory."""


class ByFrame:
    def __init__(self, probe: Probe, plan: Plan, queue: FitQueue) -> None:
        self._probe, self._plan, self._queue = probe, plan, queue
        self._counts, splits = frame_counts(probe), probe.design.splits
        self._inner = [probe.design.shared_inner_splits(split, splits) for split in splits]

    def jobs(self, device: torch.device) -> Iterator[Job]:
        probe, design, counts = self._probe, self._probe.design, self._counts
        if isinstance(probe.classifier, ClosedForm):
            self._stream(probe.classifier, local_device(device))
            return
        for row, layer in enumerate(probe.layers):
            source = FrameSource(self._plan.store, probe, [layer])
            frames = source.gathered(counts.cumsum() - counts, int(counts.sum()))
            for number, (split, inner) in enumerate(zip(design.splits, self._inner, strict=True)):
                train, own = split.train.repeat(counts), counts[split.train]
                examples = Examples(
                    frames[train],
                    design.targets.repeat(counts)[train],
                    design.units.repeat(counts)[train],
                    [Split(s.fold, s.train.repeat(own), s.test.repeat(own)) for s in inner],
                    min_max=probe.min_max,
                    seed=self._plan.recipe.seed,
                    device=str(device),
                )
                test = frames[split.test.repeat(counts)]
                yield {(probe, row, number): Fit(probe.classifier, examples, test, True)}

    def curve(self) -> Curve:
        probe = self._probe
        named: Any = {"model": probe.model, "encoder": probe.encoder, "layers": probe.layers}
        place = probe.design, probe.pair, probe.design.splits
        curve = self._queue.curve(probe, *place, **named, frames=self._counts)
        if len(probe.layers) == 1 or not curve.development_loss.any():
            return curve
        return replace(curve, best=best_layer(curve, f"{probe.model}, chosen layer"))

    def _stream(self, estimator: ClosedForm, device: torch.device) -> None:
        probe, workers = self._probe, lane_count(device)
        features = FrameSource(self._plan.store, probe, probe.layers).features
        size = max(1, min(_FEATURES_AT_ONCE // features, len(probe.layers) // workers))
        stacks = [range(len(probe.layers))[n : n + size] for n in range(0, len(probe.layers), size)]
        with lanes(device) as pool, one_blas_thread():
            work = partial(in_halves, device, partial(self._outcomes, estimator, str(device)))
            for rows, outcomes in map_as_ended(pool, work, stacks, workers):
                for row, own in zip(rows, outcomes, strict=True):
                    self._queue.enter(probe, row, own)
        release_memory(collect=False)

    def _outcomes(
        self, estimator: ClosedForm, device: str, rows: Sequence[int]
    ) -> list[list[Outcome]]:
        """(layer, split)"""
        torch.set_flush_denormal(False)  # Readers would inherit it, and decode five times slower.
        probe = self._probe
        source = FrameSource(self._plan.store, probe, [probe.layers[row] for row in rows])
        return self._tested(source, self._learnt(source, len(rows), estimator, device))

    def _learnt(
        self, source: FrameSource, count: int, estimator: ClosedForm, device: str
    ) -> list[list[Linear]]:
        design, penalties = self._probe.design, estimator.penalties(source.features)
        models: list[list[Linear]] = [[] for _ in range(count)]
        lessons = [
            Lesson.of(np.flatnonzero(split.train), inner, design.tokens.height)
            for split, inner in zip(design.splits, self._inner, strict=True)
        ]
        for cells, sharing in sharing_cells(lessons):
            layers = [
                Moments(design.targets, cells, penalties, device, self._counts) for _ in models
            ]
            for values, tokens, _ in source:
                for column, moments in enumerate(layers):
                    moments.add(values[:, column], tokens)
            for own, moments in zip(models, layers, strict=True):
                own += [moments.fit(each, penalties) for each in sharing]
        return models

    def _tested(self, source: FrameSource, models: list[list[Linear]]) -> list[list[Outcome]]:
        design, counts = self._probe.design, self._counts
        firsts, is_number = counts.cumsum() - counts, design.label_type == "number"
        shape = len(models), counts.sum()
        predicted = np.zeros(shape, np.float32 if is_number else np.int32)
        probability = np.zeros(shape, np.float32)
        squares = np.zeros((len(models), len(design.splits)))
        for values, tokens, places in source:
            stop_if_abandoned()
            for number, split in enumerate(design.splits):
                own = np.flatnonzero(split.test[tokens])
                columns = (firsts[tokens] + places)[own]
                for row, model in enumerate(each[number] for each in models):
                    if is_number:  # As in `spread`, which needs the other speakers' guesses too.
                        guesses = model.guess(values[:, row])
                        squares[row, number] += ((guesses - design.origin(split)) ** 2).sum()
                        predicted[row, columns] = guesses[own]
                    elif len(own):
                        found = model.likeliest(values[own, row])
                        predicted[row, columns], probability[row, columns] = found
        tests = [split.test.repeat(counts) for split in design.splits]
        return [
            [
                {"predicted": predicted[row, test], "converged": np.array(True)}
                | {"chosen": np.array(json.dumps(model.chosen))}
                | {"development_loss": np.array(model.development_loss or 0)}
                | (
                    {"spreads": np.sqrt(squares[row, [number]] / shape[1])}
                    if is_number
                    else {"probability": probability[row, test]}
                )
                for number, (model, test) in enumerate(zip(own, tests, strict=True))
            ]
            for row, own in enumerate(models)
        ]
