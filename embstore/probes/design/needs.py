"""What a study needs of a store, so that `ingest --for` encodes that and no more."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from embstore.probes.design.experiments import blaming, design_study, selected
from embstore.probes.design.studied_corpus import StudiedCorpus
from embstore.probes.design.studied_models import split_join
from embstore.probes.design.window_pairs import (
    Windowed,
    distinct_spans,
    spans_of,
    window_pairs,
)
from embstore.probes.recipes.loading import load_recipe
from embstore.probes.recipes.recipe import EACH_MODEL, Experiment, Recipe
from embstore.schemas.errors import InputError
from embstore.schemas.layers import Layer
from embstore.tokens.annotations import Annotations
from embstore.tokens.need import Need


def study_needs(annotations: Annotations, study: str, models: Sequence[str]) -> list[Need]:
    """A need for each model, list of layers and window.

    Optional experiments are left out, except for a model that they name, such as `logmel`.
    """
    recipe = load_recipe(study)
    # As with an experiment that has `labels`, a measure needs all of its own tokens.
    own = (each.source() for each in recipe.measure if each.experiment is None)
    measured = tuple(each.model_copy(update={"labels": ("token",)}) for each in own)
    recipe = recipe.model_copy(update={"experiment": recipe.experiment + measured})
    windows: dict[tuple[str, tuple[Layer, ...] | None, str], list[Windowed]] = defaultdict(list)
    for experiment, windowed in _windows(annotations, recipe, study):
        for model in _models_to_encode(recipe, experiment, models or recipe.encode):
            windows[model, experiment.layers, windowed.window].append(windowed)
    if not windows:
        raise InputError(f"{study} names no model to encode. Give one with --model.")
    return [
        Need(model, layers, distinct_spans(shared), [window])
        for (model, layers, window), shared in windows.items()
    ]


def _windows(
    annotations: Annotations, recipe: Recipe, study: str
) -> Iterator[tuple[Experiment, Windowed]]:
    """`study --label` can replace an experiment's `labels`, so that one needs all its tokens."""
    settled = tuple(each for each in recipe.experiment if not each.labels)
    designs, not_run = design_study(annotations, recipe.model_copy(update={"experiment": settled}))
    if not designs and settled == recipe.experiment:
        raise InputError(f"No experiment of {study} can run. {not_run[0].reason}")
    for design in designs:
        with blaming(design.experiment, recipe):
            pairs = window_pairs(design)
        yield from ((design.experiment, windowed) for pair in pairs for windowed in pair.windows)
    for each in (each for each in recipe.experiment if each.labels):
        with blaming(each, recipe):
            tokens = selected(
                StudiedCorpus(annotations, each.metadata).candidates(each), each
            ).tokens
            for window in chain(*each.named_windows.values()):
                yield each, Windowed(window, np.ones(tokens.height, bool), spans_of(tokens, window))


def _models_to_encode(recipe: Recipe, experiment: Experiment, given: Sequence[str]) -> list[str]:
    """A given model that the recipe names is encoded as it is. Any other stands for `{model}`."""
    templates = [template for each in recipe.experiment for template in _templates(each)]
    encoders = [model for model in given if not _named(model, templates)]
    chosen = [model for model in given if _named(model, _templates(experiment))]
    if not experiment.optional:
        chosen += [
            t.replace(EACH_MODEL, model) for t in _templates(experiment) for model in encoders
        ]
        chosen += [] if given else [t for t in _templates(experiment) if EACH_MODEL not in t]
    return list(dict.fromkeys(chosen))


def _templates(experiment: Experiment) -> list[str]:
    return [member for template in experiment.models for member in split_join(template)]


def _named(model: str, templates: Sequence[str]) -> bool:
    """Whether a template asks for this very baseline or variant, and not for just any model."""
    return any(
        model.endswith(each.removeprefix(EACH_MODEL)) if EACH_MODEL in each else model == each
        for each in templates
        if each != EACH_MODEL
    )
