"""The probes that a study will run on a store. Every check is made here, before any fit."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl
import torch

from embstore.probes.design.experiments import Design, NotRun, blaming, design_study
from embstore.probes.design.folds import Split, TooLittleData
from embstore.probes.design.studied_models import (
    hears_utterance,
    is_acoustic,
    members,
    probed_layers,
    split_join,
    studied_encoders,
)
from embstore.probes.design.window_pairs import WindowPair, window_pairs
from embstore.probes.estimators import classifier_of
from embstore.probes.estimators.contract import Estimator, Examples
from embstore.probes.fit.features import selections
from embstore.probes.fit.fits import Elsewhere, Fit
from embstore.probes.recipes.learned_pooling import Pooling
from embstore.probes.recipes.recipe import EACH_MODEL, Figure, Recipe
from embstore.schemas.errors import InputError
from embstore.schemas.grid import SAMPLE_RATE, FrameGrid
from embstore.schemas.layers import Layer, format_layers
from embstore.schemas.window import RULES, Window
from embstore.store.read.reader import Store
from embstore.store.read.views import Selection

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
    features: int
    """Of its widest layer, and of a join's first model."""
    min_max: bool
    """Whether each feature is scaled to run from 0 to 1."""
    seed: int
    steps: dict[float, Window]
    """Of a time course, by their centres in milliseconds."""

    @property
    def names(self) -> dict[str, Any]:
        """The fields that tell its curves from those of other models."""
        return {"model": self.model, "encoder": self.encoder, "layers": self.layers}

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

    def examples(
        self, inputs: Any, split: Split, inner: list[Split], device: torch.device
    ) -> Examples[Any]:
        """The inputs of a split's training tokens, with their labels."""
        labels, units = self.design.targets[split.train], self.design.units[split.train]
        return Examples(
            inputs, labels, units, inner, min_max=self.min_max, seed=self.seed, device=str(device)
        )

    def fit(self, examples: Examples[Any], test: Any, elsewhere: Elsewhere | None = None) -> Fit:
        """One of its classifier, which is only a baseline if it has poolings."""
        return Fit(self.classifier, examples, test, not self.poolings, elsewhere)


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
            plan.probes.extend([_probe(plan, design, classifier, model, encoder, p) for p in pairs])
        except InputError as error:
            if not experiment.optional:
                raise
            reason = str(error) if model in store.models else f"The store has no {model}."
            command = _ingest_command(plan, model, encoder, experiment.layers)
            plan.not_run.append(NotRun(design.name, reason, command))


def _probe(
    plan: Plan,
    design: Design,
    classifier: Estimator[Any],
    model: str,
    encoder: str | None,
    pair: WindowPair,
) -> Probe:
    """Refuses what the store lacks or the classifier cannot take. This reads no features."""
    store, experiment = plan.store, design.experiment
    names, layers = members(store, model), probed_layers(store, model, experiment.layers)
    if names[1:] and experiment.poolings:
        raise InputError(f"Poolings weigh frames, which those of {model} do not share.")
    frames, features = [], 0
    for windowed in pair.windows:
        first, *_ = (
            selections(store, name, windowed.spans, windowed.window, layers, experiment.statistic)
            for name in names
        )
        frames.append(_frame_table(first[-1]))
        features = max(features, *map(_width, first))
        _check_size(windowed.spans.height, features, classifier)
    acoustic = any(is_acoustic(store, name) for name in names)
    probe = Probe(
        *(design, classifier, "+".join(names), encoder, pair, layers, frames, features),
        min_max=experiment.scale == "min-max" or (acoustic and not experiment.scale),
        seed=plan.recipe.seed,
        steps=_steps(store, names[0], layers, pair) if experiment.time else {},
    )
    if probe.takes_frames:
        _check_frames(store, probe)
    return probe


def _frame_table(selection: Selection) -> pl.DataFrame:
    """In the last layer."""
    taken = next(
        each.frames for each in selection.placements if selection.layers[-1] in each.layers
    )
    rules = pl.Series(RULES).gather(taken.rule)
    return pl.DataFrame({"first_frame": taken.first, "frames": taken.count, "rule": rules})


def _width(selection: Selection) -> int:
    placement = selection.placements[0]
    frames = int(placement.frames.count[0]) if selection.statistic == "frames" else 1
    return frames * placement.array.feature_set.features


def grid_of(store: Store, model: str, layer: Layer) -> FrameGrid:
    return next(each.grid for each in store.sets(model) if layer in each.layers)


def _steps(store: Store, model: str, layers: list[Layer], pair: WindowPair) -> dict[float, Window]:
    window = Window.parse(pair.test.window)
    if not hears_utterance(store, model):
        raise InputError(f"{model} holds clips, and a time course needs whole utterances.")
    assert window.reach
    hop = grid_of(store, model, layers[0]).hop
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
