"""Running the probes that learn their pooling, with one pass over the store for each window."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray

from embstore.compute.devices import current_client
from embstore.compute.lanes import lanes
from embstore.compute.stopping import as_they_end
from embstore.probes.design.sides import distinct_spans, span_rows
from embstore.probes.estimators.attentive.sequences import Sequences, read_sequences
from embstore.probes.estimators.attentive.training import Task, Trained, train
from embstore.probes.fit.attention_weights import attention_table
from embstore.probes.fit.cache import digest_of, load_outcome, save_outcome
from embstore.probes.fit.curve import Curve
from embstore.probes.fit.probes import Plan, Probe
from embstore.probes.fit.selection import best_of
from embstore.probes.recipes.poolings import Pooling, Reduction
from embstore.schemas.errors import InputError
from embstore.schemas.grid import Integers
from embstore.store.read.views import Selection


@dataclass(frozen=True)
class _Job:
    probe: Probe
    kind: str
    seed: int
    split: int


def run_pooled(
    plan: Plan, device: torch.device, cache: Path, advance: Callable[[float], None]
) -> tuple[dict[Probe, Curve], dict[Probe, NDArray[np.float32]], int]:
    """The curves of these probes, their tokens' means over layers and time, and the new fits."""
    sharing: dict[object, list[Probe]] = defaultdict(list)
    for probe in (each for each in plan.probes if each.poolings):
        sharing[probe.model, probe.view.test.window, *probe.layers].append(probe)
    if sharing and current_client():
        raise InputError("Poolings are trained on one machine. Run this without --scheduler.")
    curves: dict[Probe, Curve] = {}
    means, new_fits = {}, 0
    for probes in sharing.values():
        first, spans = probes[0], distinct_spans([probe.view.test for probe in probes])
        selection = plan.store.select(
            first.model, spans, first.view.test.window, layers=first.layers
        )
        rows = {probe: span_rows(probe.view.test, spans) for probe in probes}
        reductions = {each.kind.reduction for probe in probes for each in probe.poolings}
        with read_sequences(selection, reductions | {"mean"}, device, cache) as sequences:
            tasks = dict(pair for probe in probes for pair in _tasks(plan, probe, rows[probe]))
            trained, new = _run_tasks(tasks, sequences, device, cache, advance)
            new_fits += new
            for probe in probes:
                curves[probe] = _leader(plan, probe, trained, selection, rows[probe])
                mean = sequences["mean"]
                means[probe] = mean.context[:, : mean.features].cpu().numpy()[rows[probe]]
    return curves, means, new_fits


def _seeds(plan: Plan, probe: Probe) -> list[int]:
    return [plan.recipe.seed + more for more in range(probe.design.experiment.training.seeds)]


def _by_kind(probe: Probe) -> dict[str, tuple[Pooling, ...]]:
    names = dict.fromkeys(each.name for each in probe.poolings)
    return {name: tuple(each for each in probe.poolings if each.name == name) for name in names}


def _tasks(plan: Plan, probe: Probe, rows: Integers) -> Iterator[tuple[_Job, Task]]:
    design = probe.design
    for seed in _seeds(plan, probe):
        for number, split in enumerate(design.splits):
            assert split.development is not None
            for kind, poolings in _by_kind(probe).items():
                task = Task(
                    poolings=poolings,
                    train=rows[split.train],
                    train_labels=design.targets[split.train],
                    development=rows[split.development],
                    development_labels=design.targets[split.development],
                    test=rows[split.test],
                    # More seeds later find these fits done.
                    training=design.experiment.training.model_copy(update={"seeds": 1}),
                    seed=seed,
                    keep_attention=seed == plan.recipe.seed,
                )
                yield _Job(probe, kind, seed, number), task


def _run_tasks(
    tasks: Mapping[_Job, Task],
    sequences: Mapping[Reduction, Sequences],
    device: torch.device,
    cache: Path,
    advance: Callable[[float], None],
) -> tuple[dict[_Job, Trained], int]:
    def order(job: _Job) -> tuple[int, ...]:
        """Split by split, for even progress. In each the longest first, so lanes end together."""
        poolings = tasks[job].poolings
        cost = len(poolings) * int(sequences[poolings[0].kind.reduction].lengths.sum())
        return job.seed, job.split, -cost

    def run(job: _Job) -> tuple[_Job, Trained, bool]:
        task, left = tasks[job], float(len(tasks[job].poolings))

        def step(fits: float) -> None:
            nonlocal left
            left -= fits
            advance(fits)

        outcome = _train_or_load(task, sequences[task.poolings[0].kind.reduction], cache, step)
        advance(left)
        return job, *outcome

    with lanes(device) as pool:
        done = list(as_they_end([pool.submit(run, job) for job in sorted(tasks, key=order)]))
    new_fits = sum(len(tasks[job].poolings) for job, _, new in done if new)
    return {job: trained for job, trained, _ in done}, new_fits


def _train_or_load(
    task: Task, own: Sequences, cache: Path, advance: Callable[[float], None]
) -> tuple[Trained, bool]:
    # Tokens are named by their sequences, since their places depend on what else was read.
    named = {name: own.digest(getattr(task, name)) for name in ("train", "development", "test")}
    key = digest_of([*(vars(task) | named).values(), own.device])
    if found := load_outcome(cache, key, Trained):
        return found, False
    trained = train(task, own, advance)
    save_outcome(cache, key, trained)
    return trained, True


def _leader(
    plan: Plan, probe: Probe, trained: Mapping[_Job, Trained], selection: Selection, rows: Integers
) -> Curve:
    design, seeds = probe.design, _seeds(plan, probe)
    curves: dict[Pooling, Curve] = {}
    attended = []
    for kind, poolings in _by_kind(probe).items():
        numbers = range(len(design.splits))
        fits = [[trained[_Job(probe, kind, seed, number)] for number in numbers] for seed in seeds]
        curves |= {each: _curve(probe, each, seeds, fits, poolings) for each in poolings}
        for split, fit in zip(design.splits, fits[0], strict=True):
            tokens, best = design.tokens["token"], poolings[fit.development_loss.argmin()]
            place = (tokens.filter(split.test), rows[split.test], selection, plan.store.utterances)
            attended.append(attention_table(best, fit.attention, *place))
    best_curve = best_of([curves[each] for each in probe.poolings])
    return replace(best_curve, attention=pl.concat(attended), words=plan.store.words)


def _curve(
    probe: Probe,
    pooling: Pooling,
    seeds: list[int],
    fits: list[list[Trained]],
    companions: Sequence[Pooling],
) -> Curve:
    """`fits` has a row for each seed and a column for each split."""
    design, own = probe.design, companions.index(pooling)
    predicted, spreads = np.full((2, len(seeds), design.tokens.height), np.nan)
    for row, by_split in enumerate(fits):
        for split, fit in zip(design.splits, by_split, strict=True):
            predicted[row, split.test] = fit.predicted[own]
            spreads[row, split.test] = fit.spread[own]
    converged = np.array([[fit.converged[own] for fit in row] for row in fits])
    return Curve(
        *(design, probe.model, probe.encoder, probe.view.name, probe.layers),
        *(design.splits, predicted),
        unconverged=int((~converged).sum()),
        probability=np.nan * predicted,
        spreads=spreads,
        pooling=pooling.text,
        seeds=seeds,
        development_loss=np.array([[fit.development_loss[own] for fit in row] for row in fits]),
        best_epoch=np.array([[fit.best_epoch[own] for fit in row] for row in fits]),
        converged=converged,
    )
