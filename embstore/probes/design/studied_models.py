"""From the models that a recipe or a user names to those of a store."""

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import polars as pl

from embstore.probes.recipes.recipe import EACH_MODEL, Recipe
from embstore.schemas.errors import InputError
from embstore.schemas.layers import Layer
from embstore.store.read.joined import Joined
from embstore.store.read.reader import Store
from embstore.store.read.views import Selection


def split_join(model: str) -> list[str]:
    """The models of a join such as `mfcc+formants`. A name may end in a plus, as `base+` does."""
    return re.split(r"(?<!\+)\+(?=[\w{])", model)


def members(store: Store, model: str) -> list[str]:
    """The store's names for a model, or for each model of a join."""
    with suppress(InputError):
        return [store.sets(model)[0].name]
    return [store.sets(each)[0].name for each in split_join(model)]


def stored_name(store: Store, model: str) -> str:
    return "+".join(members(store, model))


def is_acoustic(store: Store, model: str) -> bool:
    return store.sets(model)[0].model.kind == "acoustic"


def hears_utterance(store: Store, model: str) -> bool:
    """False for clips and cut-off audio, and for a model that the store lacks."""
    with suppress(InputError):
        return store.sets(model)[0].context == "utterance"
    return False


def probed_layers(store: Store, model: str, given: Sequence[Layer] | None) -> list[Layer]:
    """Acoustic features have the one layer 0, which is joined to every layer of an encoder."""
    encoder = next((each for each in members(store, model) if not is_acoustic(store, each)), None)
    if encoder is None:
        return [0]
    stored = store.layers(encoder)
    blocks: list[Layer] = [layer for layer in stored if isinstance(layer, int) and layer > 0]
    return list(given or blocks or stored)


def select_vectors(
    store: Store,
    model: str,
    tokens: pl.DataFrame,
    window: str,
    layers: Sequence[Layer] | None,
    statistic: str,
) -> Selection:
    """As `Store.select`, of a model or of a join, whose layers are its first encoder's."""
    names = members(store, model)
    lead = next((each for each in names if not is_acoustic(store, each)), names[0])
    select = partial(store.select, tokens=tokens, window=window, statistic=statistic)
    chosen = select(lead, layers=layers)
    joined = [
        chosen if name == lead else select(name, layers=probed_layers(store, name, chosen.layers))
        for name in names
    ]
    return Joined.of(joined, chosen) if len(names) > 1 else chosen


def studied_encoders(store: Store, recipe: Recipe, given: Sequence[str]) -> list[str]:
    """What `{model}` stands for: the given models, or else the store's trained encoders.

    If the recipe takes only a variant, as in `{model}:clips2000`, the store need only have that.
    """
    variants = (
        member.removeprefix(EACH_MODEL)
        for experiment in recipe.experiment
        for template in experiment.models
        for member in split_join(template)
        if member.startswith(EACH_MODEL) and not experiment.optional
    )
    variant = min(variants, key=len, default="")
    if given:
        names = [stored_name(store, model.removesuffix(variant) + variant) for model in given]
    elif variant:
        encoders = (name for name in store.models if not is_acoustic(store, name))
        bases = (name.removesuffix(variant) for name in encoders if name.endswith(variant))
        names = [name for name in bases if ":untrained" not in name]
    else:
        names = store.trained_models
    return list(dict.fromkeys(name.removesuffix(variant) for name in names))
