"""What a study needs of a store, so that `ingest --for` encodes that and no more."""

from collections import defaultdict
from collections.abc import Sequence

from embstore.probes.design import blaming, design_study
from embstore.probes.recipes import load_recipe
from embstore.probes.views import Side, distinct_spans, views_of
from embstore.schemas.errors import InputError
from embstore.schemas.layers import Layer
from embstore.schemas.need import Need
from embstore.schemas.recipe import EACH_MODEL, Experiment, Recipe
from embstore.schemas.tables import Annotations


def study_needs(annotations: Annotations, study: str, models: Sequence[str]) -> list[Need]:
    """A need for each model, list of layers and window.

    Optional experiments are left out, except for a model that they name, such as `logmel`.
    """
    recipe = load_recipe(study)
    designs, not_run = design_study(annotations, recipe)
    if not designs:
        raise InputError(f"No experiment of {study} can run. {not_run[0].reason}")
    sides: dict[tuple[str, tuple[Layer, ...] | None, str], list[Side]] = defaultdict(list)
    for design in designs:
        experiment = design.experiment
        with blaming(experiment, recipe):
            views = views_of(design, annotations.utterances)
        for model in _models_to_encode(recipe, experiment, models or recipe.encode):
            for side in (side for view in views for side in view.sides):
                sides[model, experiment.layers, side.window].append(side)
    if not sides:
        raise InputError(f"{study} names no model to encode. Give one with --model.")
    return [
        Need(model, layers, distinct_spans(shared), [window])
        for (model, layers, window), shared in sides.items()
    ]


def _models_to_encode(recipe: Recipe, experiment: Experiment, given: Sequence[str]) -> list[str]:
    templates = [template for each in recipe.experiment for template in each.models]
    encoders = [model for model in given if not _named(model, templates)]
    chosen = [model for model in given if _named(model, experiment.models)]
    if not experiment.optional:
        chosen += [t.replace(EACH_MODEL, model) for t in experiment.models for model in encoders]
        chosen += [] if given else [t for t in experiment.models if EACH_MODEL not in t]
    return list(dict.fromkeys(chosen))


def _named(model: str, templates: Sequence[str]) -> bool:
    """Whether a template asks for this very baseline or variant, and not for just any model."""
    return any(
        model.endswith(each.removeprefix(EACH_MODEL)) if EACH_MODEL in each else model == each
        for each in templates
        if each != EACH_MODEL
    )
