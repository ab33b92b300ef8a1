"""The fits of the probes that learn their pooling, with one pass over the store for a window."""

import threading
import uuid
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import polars as pl
import torch

from embstore.compute.devices import current_client, local_device
from embstore.probes.design.folds import Mask
from embstore.probes.design.window_pairs import distinct_spans, span_rows
from embstore.probes.estimators.attentive.sequences import Excerpt, Sequences, read_sequences
from embstore.probes.estimators.attentive.training import LearnedPooling
from embstore.probes.estimators.contract import Examples
from embstore.probes.fit.attention_weights import attention_table
from embstore.probes.fit.best import best_of
from embstore.probes.fit.curve import Curve
from embstore.probes.fit.fit_queue import FitQueue, Job
from embstore.probes.fit.fits import Fit
from embstore.probes.fit.study_plan import Probe
from embstore.probes.fit.vectors import Vectors
from embstore.probes.recipes.learned_pooling import Pooling, Reduction
from embstore.store.read.reader import Store
from embstore.store.read.views import Selection

_on_this_worker: dict[str, dict[Reduction, Sequences]] = {}
_reading = threading.Lock()


class ByPooling:
    """Probes that share a model, a window and layers."""

    def __init__(self, probes: list[Probe], store: Store, queue: FitQueue, device: torch.device):
        first, spans = probes[0], distinct_spans([probe.pair.test for probe in probes])
        self._selection = store.select(
            first.model, spans, first.pair.test.window, layers=first.layers
        )
        self._rows = {probe: span_rows(probe.pair.test, spans) for probe in probes}
        self._store, self._queue, self._device = store, queue, device
        kinds = {each.kind.reduction for probe in probes for each in probe.poolings}
        here = local_device(device)
        self._kept = read_sequences(self._selection, kinds | {"mean"}, here, queue.cache)
        self._read: Callable[[Reduction], Sequences] = self._kept.__getitem__
        if current_client():
            self._read = partial(_read_once, uuid.uuid4().hex, self._selection, kinds, device)

    def jobs(self) -> Iterator[Job]:
        """Split by split, for even progress. In each the longest first, so lanes end together."""

        def order(job: tuple[Probe, list[Pooling], int, int]) -> tuple[int, ...]:
            _, poolings, row, number = job
            work = len(poolings) * self._kept[poolings[0].kind.reduction].lengths.sum()
            return row, number, -int(work)

        wanted = (
            (probe, poolings, row, number)
            for probe in self._rows
            for poolings in _by_kind(probe)
            for row, number in np.ndindex(len(_seeds(probe)), len(probe.design.splits))
        )
        return (self._job(*each) for each in sorted(wanted, key=order))

    def means(self, probe: Probe) -> Vectors:
        """Each token's, over layers and time."""
        mean = self._kept["mean"]
        values = mean.context[:, : mean.features].cpu().numpy()
        return Vectors(lambda layer: values, self._rows[probe], probe.pair.test.rows)

    def curve(self, probe: Probe) -> Curve:
        design, utterances = probe.design, self._store.utterances
        curves = {
            each: self._queue.curve(
                *((probe, each), design, probe.pair, design.splits),
                **probe.names,
                pooling=each.text,
                seeds=list(_seeds(probe)),
            )
            for each in probe.poolings
        }
        attended = []
        for poolings, (number, split) in product(_by_kind(probe), enumerate(design.splits)):
            best = min(poolings, key=lambda each: curves[each].development_loss[0, number])
            weights = self._queue.outcomes((probe, best))[0][number]["attention"]
            tested = design.tokens["token"].filter(split.test), self._rows[probe][split.test]
            attended.append(attention_table(best, weights, *tested, self._selection, utterances))
        return replace(best_of([*curves.values()]), attention=pl.concat(attended))

    def _job(self, probe: Probe, poolings: list[Pooling], row: int, number: int) -> Job:
        design, reduction = probe.design, poolings[0].kind.reduction
        split = design.splits[number]

        def shown(tokens: Mask) -> Excerpt:
            rows = self._rows[probe][tokens]
            return Excerpt(partial(self._read, reduction), rows, self._kept[reduction].digest(rows))

        held, test = split.seen & ~split.train, shown(split.test)
        examples = Examples(
            *(shown(split.train), design.targets[split.train], design.units[split.train]),
            development=(shown(held), design.targets[held]),
            seed=_seeds(probe)[row],
            device=str(self._device),
        )
        # More seeds later find these fits done.
        training = design.experiment.training.model_copy(update={"seeds": 1})
        return {
            ((probe, each), row, number): Fit(LearnedPooling(each, training), examples, test, True)
            for each in poolings
        }


def _seeds(probe: Probe) -> range:
    return range(probe.seed, probe.seed + probe.design.experiment.training.seeds)


def _by_kind(probe: Probe) -> list[list[Pooling]]:
    """Poolings that differ only in their channels take the same batches, so train together."""
    names = dict.fromkeys(each.name for each in probe.poolings)
    return [[each for each in probe.poolings if each.name == name] for name in names]


def _read_once(
    name: str,
    selection: Selection,
    reductions: Collection[Reduction],
    device: torch.device,
    wanted: Reduction,
) -> Sequences:
    """Sequences are too large to send, so a cluster's worker reads them, and keeps the latest."""
    with _reading:
        if name not in _on_this_worker:
            _on_this_worker.clear()
            _on_this_worker[name] = read_sequences(selection, reductions, device)
        return _on_this_worker[name][wanted]
