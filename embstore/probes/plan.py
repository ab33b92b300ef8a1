"""A recipe's designs, set against a store: every check is made here, before any fit."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from embstore.probes.classifiers import Classifier
from embstore.probes.design import Design, NotRun, blaming, design_study
from embstore.probes.figures import figure_kind
from embstore.probes.folds import TooLittleData
from embstore.probes.scores import METRICS
from embstore.probes.views import Side, View, views_of
from embstore.schemas.errors import InputError
from embstore.schemas.layers import Layer, format_layers
from embstore.schemas.pooling import Pooling
from embstore.schemas.recipe import EACH_MODEL, Recipe
from embstore.schemas.sheets import require_columns
from embstore.store.reader import Store


@dataclass(frozen=True, eq=False)
class Probe:
    """One design on one model and view. It has a fit for each layer and split."""

    design: Design
    classifier: Classifier
    model: str
    encoder: str | None
    """The studied model that `model` is, or is a variant of. None for features such as logmel."""
    view: View
    layers: list[Layer]
    frames: list[pl.DataFrame]
    """For each side of the view, each token's `first_frame`, `frames` and `rule`."""

    @property
    def poolings(self) -> list[Pooling]:
        """If it has any, each is learned over all layers at once, with each seed."""
        return [Pooling.parse(each) for each in dict.fromkeys(self.design.experiment.poolings)]

    @property
    def fits(self) -> int:
        pooled = len(self.poolings) * self.design.experiment.training.seeds
        return (pooled or len(self.layers)) * len(self.design.splits)


@dataclass(frozen=True)
class Plan:
    store: Store
    recipe: Recipe
    study: str
    """The recipe as a command names it."""
    encoders: list[str]
    probes: list[Probe] = field(default_factory=list)
    not_run: list[NotRun] = field(default_factory=list)

    @property
    def designs(self) -> list[Design]:
        return list(dict.fromkeys(probe.design for probe in self.probes))


def plan_study(store: Store, recipe: Recipe, study: str, models: Sequence[str] = ()) -> Plan:
    names = [store.sets(model)[0].name for model in models] or store.trained_models
    if not store.models:
        raise InputError("The store has no features yet. Add some with: embstore ingest CORPUS")
    designs, not_run = design_study(store, recipe)
    plan = Plan(store, recipe, study, list(dict.fromkeys(names)), not_run=not_run)
    for design in designs:
        with blaming(design.experiment, recipe):
            try:
                _add_probes(plan, design)
            except TooLittleData as error:
                plan.not_run.append(NotRun(design.name, str(error)))
    if not plan.probes:
        raise InputError(
            plan.not_run[0].reason
            if plan.not_run
            else "The store has no trained encoder. Name one of its models with --model."
        )
    _check_outputs(plan)
    return plan


def _add_probes(plan: Plan, design: Design) -> None:
    store, experiment = plan.store, design.experiment
    classifier = Classifier.of(experiment, design.label_type)
    wanted = {
        template.replace(EACH_MODEL, encoder or ""): encoder
        for template in experiment.models
        for encoder in (plan.encoders if EACH_MODEL in template else [None])
    }
    # After sampling and folds, so that a failure calls for no token that was not encoded.
    failed = store.failures.filter(pl.col("model").is_in(list(wanted)))["item"]
    design = design.without(
        design.tokens["utterance"].is_in(failed.implode()).to_numpy(), "utterance failed to encode"
    )
    views = views_of(design, store.utterances)
    for model, encoder in wanted.items():
        try:
            name, layers = store.sets(model)[0].name, _layers(store, model, experiment.layers)
            frames = [[_frames(store, name, layers, side) for side in view.sides] for view in views]
        except InputError as error:
            if not experiment.optional:
                raise
            reason = str(error) if model in store.models else f"The store has no {model}."
            command = _ingest_command(plan, model, encoder, experiment.layers)
            plan.not_run.append(NotRun(design.name, reason, command))
            continue
        plan.probes.extend(
            Probe(design, classifier, name, encoder, view, layers, taken)
            for view, taken in zip(views, frames, strict=True)
        )


def _layers(store: Store, model: str, given: Sequence[Layer] | None) -> list[Layer]:
    stored = store.layers(model)
    if store.sets(model)[0].model.kind == "acoustic":
        return stored
    blocks: list[Layer] = [layer for layer in stored if isinstance(layer, int) and layer > 0]
    return list(given or blocks or stored)


def _frames(store: Store, model: str, layers: list[Layer], side: Side) -> pl.DataFrame:
    """Pooling is lazy: this reads no features, but refuses a window or layer that has none."""
    groups = store.layer_groups(model, layers)
    pooled = [store.pool(model, side.spans, side.window, layers=group) for group in groups][-1]
    return pl.DataFrame({c: pooled[c].values.tolist() for c in ("first_frame", "frames", "rule")})


def _ingest_command(
    plan: Plan, model: str, encoder: str | None, given: Sequence[Layer] | None
) -> str:
    """A variant gets the layers of its encoder, so that their means over layers compare."""
    layers = []
    if encoder is not None:
        model = model.replace(encoder, plan.store.sets(encoder)[0].model.request, 1)
        layers = ["--layers", format_layers(_layers(plan.store, encoder, given))]
    options = ["--model", model, *layers, "--store", plan.store.files.describe()]
    return shlex.join(["embstore", "ingest", "CORPUS", "--for", plan.study, *options])


def _check_outputs(plan: Plan) -> None:
    for figure in plan.recipe.figure:
        figure_kind(figure.kind)
    for design in plan.designs:
        name = design.experiment.name
        require_columns(design.tokens, plan.recipe.by or (), "by: The token table")
        for counts in (each for each in plan.recipe.counts if each.experiment == name):
            require_columns(design.tokens, counts.by, f'counts "{counts.name}": The token table')
        for figure in (each for each in plan.recipe.figure if name in each.names):
            if figure.metric and figure.metric not in METRICS[design.label_type]:
                raise InputError(
                    f'figure "{figure.name}", metric: "{name}" has no {figure.metric}. '
                    f"Choose {' or '.join(METRICS[design.label_type])}."
                )
