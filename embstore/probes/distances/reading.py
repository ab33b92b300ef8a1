"""Reading the layers of a model, or of a join such as `mfcc+formants`, to compare them."""

from collections.abc import Iterator, Sequence
from itertools import repeat

import numpy as np
import polars as pl
from numpy.typing import NDArray

from embstore.probes.design.studied_models import is_acoustic, members
from embstore.schemas.errors import InputError
from embstore.schemas.layers import Layer
from embstore.store.read.compared import Values, layer_values
from embstore.store.read.distances import Metric
from embstore.store.read.reader import Store


def model_values(
    store: Store,
    model: str,
    tokens: pl.DataFrame,
    window: str,
    layers: Sequence[Layer],
    metric: Metric = "cosine",
) -> Iterator[Values]:
    """For each layer. Acoustic features in a join stand beside each."""
    if metric == "dtw" and len(members(store, model)) > 1:
        raise InputError(f"The models of {model} share no frames to warp. Choose another metric.")
    streams = [
        repeat(next(layer_values(store, name, tokens, window, [0], metric)), len(layers))
        if is_acoustic(store, name)
        else layer_values(store, name, tokens, window, layers, metric)
        for name in members(store, model)
    ]
    for first, *others in zip(*streams, strict=True):
        parts = [each.vectors for each in (first, *others)]
        yield Values(np.hstack(parts), None) if others else first


def defined(
    store: Store, model: str, tokens: pl.DataFrame, window: str, metric: Metric = "cosine"
) -> NDArray[np.bool_]:
    """Whether each token has something to compare, which one of formants may not."""
    found = np.ones(tokens.height, bool)
    for name in (each for each in members(store, model) if store.sets(each)[0].has_gaps):
        found &= next(layer_values(store, name, tokens, window, [0], metric)).points(metric).defined
    return found
