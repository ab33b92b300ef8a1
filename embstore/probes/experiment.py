"""One task on some windows, models and layers: from a store to predictions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
import torch
import xarray as xr

from embstore import compute
from embstore.probes.classifiers import CLASSIFIERS
from embstore.probes.classifiers.fit import Fit
from embstore.probes.finders.found import Found
from embstore.probes.folds import speaker_folds
from embstore.probes.tasks import Task, draw_sample
from embstore.schemas.errors import InputError
from embstore.schemas.window import RULES
from embstore.store.reader import Store


@dataclass(frozen=True)
class Experiment:
    task: Task
    windows: Sequence[str]
    models: Sequence[str] = ()
    """Empty for every model in the store."""
    layers: Sequence[int] | None = None
    classifier: str = "mlp"
    where: str | None = None
    seed: int = 42


@dataclass(frozen=True)
class Prepared:
    """An experiment that has passed every check, and has read no features yet."""

    experiment: Experiment
    sample: Found
    """Its tokens have a `_fold`."""
    vectors: list[xr.DataArray]
    """Lazy, for each model and window."""

    @property
    def fits(self) -> int:
        return self.experiment.task.folds * sum(each.sizes["layer"] for each in self.vectors)

    def window_rules(self) -> pl.DataFrame:
        """How many tokens came by their frames under each rule."""
        return pl.DataFrame(
            {"model": each.name, "window": each.attrs["window"]}
            | {rule: int((each["rule"] == rule).sum()) for rule in RULES}
            for each in self.vectors
        )


@dataclass(frozen=True)
class Results:
    predictions: pl.DataFrame
    unconverged: int
    """The fits that reached their cap on epochs."""


def prepare(store: Store, experiment: Experiment) -> Prepared:
    task = experiment.task
    models = list(
        dict.fromkeys(store.sets(name)[0].name for name in experiment.models or store.models)
    )
    if not models:
        raise InputError("The store has no features yet. Add some with: embstore ingest CORPUS")
    sample = draw_sample(store, task, models, experiment.where, experiment.seed)
    tokens = sample.tokens
    folds = speaker_folds(tokens[task.label], tokens["speaker"], task.folds, experiment.seed)
    vectors = [
        store.pool(model, tokens, window, layers=experiment.layers or _default_layers(store, model))
        for model in models
        for window in dict.fromkeys(experiment.windows)
    ]
    return Prepared(experiment, Found(tokens.with_columns(_fold=folds), sample.dropped), vectors)


def run(
    prepared: Prepared, device: torch.device, advance: Callable[[int], None] = lambda fits: None
) -> Results:
    experiment, tokens = prepared.experiment, prepared.sample.tokens
    labels = tokens[experiment.task.label]
    classes = labels.unique().sort()
    codes = (labels.rank("dense") - 1).to_numpy().astype(np.int64)
    folds = tokens["_fold"].to_numpy()
    jobs = [
        (vectors, layers, fold)
        for vectors in prepared.vectors
        for layers in _stacks(vectors.sizes["layer"], device)
        for fold in range(1, experiment.task.folds + 1)
    ]

    def fits() -> Iterator[Fit]:
        loaded, values = None, np.empty(0, np.float32)
        for vectors, layers, fold in jobs:
            if vectors is not loaded:  # One window of one model is in memory at a time.
                loaded, values = vectors, vectors.to_numpy().transpose(1, 0, 2)
            train, test = (
                values[layers].compress(rows, 1) for rows in (folds != fold, folds == fold)
            )
            yield Fit(train, codes[folds != fold], test, experiment.seed, str(device))

    predictions, unconverged = [], 0
    with compute.fit_workers(device) as (pool, workers):
        outcomes = compute.map_ahead(pool, CLASSIFIERS[experiment.classifier], fits(), 3 * workers)
        for (vectors, layers, fold), outcome in zip(jobs, outcomes, strict=True):
            tested = tokens.filter(_fold=fold)
            predictions += [
                tested.select(
                    experiment=pl.lit(experiment.task.name),
                    model=pl.lit(vectors.name),
                    window=pl.lit(vectors.attrs["window"]),
                    layer=pl.lit(layer, pl.Int64),
                    fold="_fold",
                    token="token",
                    speaker="speaker",
                    label=pl.col(labels.name),
                    predicted=classes.gather(predicted),
                )
                for layer, predicted in zip(
                    vectors["layer"].values[layers].tolist(), outcome.predicted, strict=True
                )
            ]
            unconverged += outcome.converged.count(False)
            advance(len(outcome.converged))
    return Results(pl.concat(predictions, rechunk=True), unconverged)


def _default_layers(store: Store, model: str) -> list[int]:
    stored = store.layers(model)
    return [layer for layer in stored if layer > 0] or stored


def _stacks(layers: int, device: torch.device) -> list[slice]:
    """A GPU takes all layers of a fold at once. A core takes one, which fits its cache."""
    size = layers if device.type == "cuda" else 1
    return [slice(first, first + size) for first in range(0, layers, size)]
