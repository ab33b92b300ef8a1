"""A recipe's designs, set against a store: all is checked before any fit."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import polars as pl

from embstore.probes.design.experiments import Design, NotRun, blaming, design_study
from embstore.probes.design.folds import TooLittleData
from embstore.probes.design.studied_models import (
    hears_utterance,
    is_acoustic,
    members,
    probed_layers,
    split_join,
    stored_name,
    studied_encoders,
)
from embstore.probes.design.window_pairs import Windowed, WindowPair, window_pairs
from embstore.probes.estimators import classifier_of
from embstore.probes.estimators.contract import Estimator
from embstore.probes.fit.features import lazy_arrays
from embstore.probes.recipes.learned_pooling import Pooling
from embstore.probes.recipes.recipe import EACH_MODEL, Experiment, Figure, Recipe
from embstore.schemas.errors import InputError
from embstore.schemas.grid import SAMPLE_RATE, FrameGrid
from embstore.schemas.layers import Layer, format_layers
from embstore.schemas.window import Window
from embstore.store.read.reader import Store

MAX_GRAM_TOKENS = 20_000
MAX_FEATURES = 65_536
MAX_STEPS = 250
MAX_FRAME_VALUES = 2**28
"""Of one layer, for a classifier that cannot stream its frames."""


@dataclass(frozen=True, eq=False)
class Probe:
    """One design on one model and pair of windows. It has a fit for each layer and split."""

    design: Design
    classifier: Estimator[Any]
    model: str
    encoder: str | None
    """The studied model that `model` is, or is a variant of. None for features such as logmel."""
    pair: WindowPair
    layers: list[Layer]
    frames: list[pl.DataFrame]
    """For each window of the pair, each token's `first_frame`, `frames` and `rule`."""
    min_max: bool
    steps: dict[float, Window]
    """Of a time course, by their centres in milliseconds."""

    @property
    def takes_frames(self) -> bool:
        """Whether it is shown single frames, and not a statistic of them."""
        return bool(self.steps) or self.design.experiment.each_frame

    @property
    def poolings(self) -> list[Pooling]:
        """If it has any, each is learned over all layers at once, with each seed."""
        return [Pooling.parse(each) for each in dict.fromkeys(self.design.experiment.poolings)]

    @property
    def fits(self) -> int:
        pooled = len(self.poolings) * self.design.experiment.training.seeds
        return (pooled or len(self.layers) * max(1, len(self.steps))) * len(self.design.splits)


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
    if not store.models:
        raise InputError("The store has no features yet. Add some with: embstore ingest CORPUS")
    encoders = studied_encoders(store, recipe, models)
    designs, not_run = design_study(store, recipe)
    plan = Plan(store, recipe, study, encoders, not_run=not_run)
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
    return plan


def with_confusion(plan: Plan) -> Plan:
    """Only the tokens tell whether the label has classes, and so a confusion matrix."""
    if any(design.label_type == "number" or design.experiment.time for design in plan.designs):
        return plan
    figure = Figure(name="confusion", kind="confusion", experiments=((plan.recipe.name,),))
    recipe = plan.recipe.model_copy(update={"figure": (*plan.recipe.figure, figure)})
    return replace(plan, recipe=recipe)


def _add_probes(plan: Plan, design: Design) -> None:
    store, experiment = plan.store, design.experiment
    classifier = classifier_of(experiment, design.label_type)
    wanted = {
        template.replace(EACH_MODEL, encoder or ""): encoder
        for template in experiment.models
        for encoder in (plan.encoders if EACH_MODEL in template else [None])
    }
    # After sampling and folds, so that a failure calls for no token that was not encoded.
    names = [member for model in wanted for member in split_join(model)]
    failed = store.failures.filter(pl.col("model").is_in(names))["item"]
    design = design.without(
        design.tokens["utterance"].is_in(failed.implode()).to_numpy(), "utterance failed to encode"
    )
    design = replace(design, heard_whole=any(hears_utterance(store, name) for name in names))
    pairs = window_pairs(design)
    for model, encoder in wanted.items():
        try:
            name, layers = stored_name(store, model), probed_layers(store, model, experiment.layers)
            frames = [
                [
                    _frames(store, name, layers, windowed, experiment, classifier)
                    for windowed in pair.windows
                ]
                for pair in pairs
            ]
        except InputError as error:
            if not experiment.optional:
                raise
            reason = str(error) if model in store.models else f"The store has no {model}."
            command = _ingest_command(plan, model, encoder, experiment.layers)
            plan.not_run.append(NotRun(design.name, reason, command))
            continue
        acoustic = any(is_acoustic(store, each) for each in members(store, name))
        min_max = experiment.scale == "min-max" or (acoustic and not experiment.scale)
        for pair, taken in zip(pairs, frames, strict=True):
            steps = _steps(store, name, layers, pair) if experiment.time else {}
            probe = Probe(design, classifier, name, encoder, pair, layers, taken, min_max, steps)
            if probe.takes_frames:
                _check_frames(store, probe)
            plan.probes.append(probe)


def grid_of(store: Store, model: str, layer: Layer) -> FrameGrid:
    return next(each.grid for each in store.sets(model) if layer in each.layers)


def _steps(store: Store, model: str, layers: list[Layer], pair: WindowPair) -> dict[float, Window]:
    window, name = Window.parse(pair.test.window), members(store, model)[0]
    if not hears_utterance(store, name):
        raise InputError(f"{model} holds clips, and a time course needs whole utterances.")
    assert window.reach
    hop = grid_of(store, name, layers[0]).hop
    count, length = (window.reach[1] - window.reach[0]) // hop, 1000 * hop / SAMPLE_RATE
    if not 2 <= count <= MAX_STEPS:
        raise InputError(
            f"A time course takes 2 to {MAX_STEPS} steps, and {window} has {count:,} of "
            f"{length:g} ms in {model}. Change the window's length."
        )
    return window.steps(hop)


def _check_frames(store: Store, probe: Probe) -> None:
    model, windowed = probe.model, probe.pair.test
    if members(store, model)[1:] or store.sets(model)[0].has_gaps:
        raise InputError(
            f"time and each_frame need one model with a value in every frame, which {model} is "
            "not. Choose another with --model, or probe a window's mean."
        )
    # A scan refuses layers whose frames differ.
    frames, _, features = store.scan(
        model, windowed.spans, windowed.window, layers=probe.layers
    ).shape
    if probe.design.experiment.each_frame and probe.classifier.SHOWN != "moments":
        _check_size(frames, features, probe.classifier, "frames")
        if frames * features > MAX_FRAME_VALUES:
            raise InputError(
                f"The {probe.classifier.NAME} holds its frames in memory, and takes at most "
                f"{MAX_FRAME_VALUES // features:,} of the {frames:,}. Take a sample with --cap, "
                "or choose the classifier lda or ridge, which take any number."
            )


def _frames(
    store: Store,
    model: str,
    layers: list[Layer],
    windowed: Windowed,
    experiment: Experiment,
    classifier: Estimator[Any],
) -> pl.DataFrame:
    """Those of the last layer, and of a join's first model. This reads no features."""
    first, *others = (
        lazy_arrays(store, name, windowed.spans, windowed.window, layers, experiment.statistic)
        for name in members(store, model)
    )
    if others and experiment.poolings:
        raise InputError(f"Poolings weigh frames, which those of {model} do not share.")
    _check_size(windowed.spans.height, max(prod(each.shape[2:]) for each in first), classifier)
    last = first[-1].isel(layer=-1)
    return pl.DataFrame({c: last[c].values.tolist() for c in ("first_frame", "frames", "rule")})


def _check_size(
    tokens: int, features: int, classifier: Estimator[Any], unit: str = "tokens"
) -> None:
    if classifier.SHOWN == "gram" and tokens > MAX_GRAM_TOKENS:
        raise InputError(
            f"The {classifier.NAME} takes at most {MAX_GRAM_TOKENS:,} {unit}, and there are "
            f"{tokens:,}. Take a sample, or choose another classifier."
        )
    if classifier.SHOWN != "gram" and features > MAX_FEATURES:
        raise InputError(
            f"The {classifier.NAME} takes at most {MAX_FEATURES:,} features, and the frames come "
            f"to {features:,}. Choose the classifier svm, or another statistic."
        )


def _ingest_command(
    plan: Plan, model: str, encoder: str | None, given: Sequence[Layer] | None
) -> str:
    """A variant gets the layers of its encoder, so that their means over layers compare."""
    layers = []
    if encoder is not None:
        model = model.replace(encoder, plan.store.sets(encoder)[0].model.request, 1)
        layers = ["--layers", format_layers(probed_layers(plan.store, encoder, given))]
    return plan.store.command("ingest", "CORPUS", "--for", plan.study, "--model", model, *layers)
