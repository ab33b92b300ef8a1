"""What a model makes of the tokens."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl
from scipy import special

from embstore.compute.lanes import one_blas_thread
from embstore.probes.coding.coder import Blend
from embstore.probes.coding.views import STRETCHES, Views
from embstore.probes.design.folds import Mask, Targets
from embstore.probes.estimators.contract import Advance, Floats, Matrix
from embstore.schemas.grid import Integers
from embstore.store.read.reader import Store


@dataclass(frozen=True)
class Guesses:
    """Each array is (token, class), or for a number (token, 1). Unread tokens have NaN."""

    classes: pl.Series | None
    probabilities: Floats
    """Or the number."""
    held_out: Floats
    """The same, from a fit that never heard the token's speaker, or whatever folds hold out."""
    shares: Floats
    """Of the classes among all tokens."""
    covariance: Callable[[Integers], Floats] | None = None
    """Of the model's doubts about these tokens, in units of a code's own noise."""

    @property
    def known(self) -> Mask:
        return np.asarray(~np.isnan(self.probabilities[:, 0]))

    @property
    def labels(self) -> pl.Series:
        if self.classes is None:
            return pl.Series(self.probabilities[:, 0], nan_to_null=True)
        choices = pl.Series(choose(self.probabilities, self.shares))
        return self.classes.gather(choices.set(pl.Series(~self.known), None))

    @property
    def probability(self) -> Floats:
        """That each label is right."""
        choices = choose(self.probabilities, self.shares)
        return self.probabilities[np.arange(len(choices)), choices]


def choose(probabilities: Floats, shares: Floats) -> Integers:
    """The class that is likeliest for its share, so that a rare one is recalled as well as any."""
    return np.asarray((probabilities / shares).argmax(axis=1))


def class_shares(labels: Targets, others: Floats) -> Floats:
    """Among the coded tokens and all others, of which those that were read stand for the rest."""
    counts = np.bincount(labels.astype(np.int64), minlength=others.shape[1])
    expected: Floats = counts + len(others) * np.nanmean(others, axis=0)
    return expected / (len(labels) + len(others))


def from_outputs(outputs: Floats) -> Floats:
    """Probabilities from log odds on the last axis. A number stays as it is."""
    return outputs if outputs.shape[-1] == 1 else np.asarray(special.softmax(outputs, axis=-1))


@one_blas_thread()
def stored_outputs(
    store: Store,
    views: Views,
    tokens: pl.DataFrame,
    models: Sequence[Blend],
    advance: Advance = lambda share: None,
) -> Floats:
    """(token, model, output), in one pass over the layers that any of the models uses."""
    used = np.any([each.blocks.reshape(views.shape[:2]) for each in models], axis=(0, 1))
    read = replace(views, layers=[views.layers[each] for each in np.flatnonzero(used)])
    shape = len(views.windows), len(STRETCHES), len(views.layers), views.features, -1
    weights = np.concatenate([m.linear.weights.reshape(shape)[:, :, used] for m in models], axis=-1)
    outputs = np.tile(np.hstack([each.linear.bias for each in models]), (tokens.height, 1))
    for window, own in enumerate(weights.reshape(len(weights), -1, outputs.shape[1])):
        product = partial(_product, own.astype(np.float32))
        for rows, products in read.batches(store, tokens, window, product):
            outputs[rows] += products
            advance(len(rows) / tokens.height / len(weights))
    return outputs.reshape(tokens.height, len(models), -1)


def _product(weights: Matrix, means: Matrix) -> Matrix:
    return means.reshape(len(means), -1) @ weights
