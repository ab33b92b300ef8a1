"""95% intervals by resampling speakers, whose tokens are not independent of each other."""

import warnings
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
import polars as pl
from scipy import special

from embstore.probes.curve import Curve
from embstore.probes.folds import Mask
from embstore.probes.scores import Floats, score, shown, sums_by
from embstore.schemas.recipe import Metric

RESAMPLES = 2000
MIN_SPEAKERS = 5
"""Fewer have too few distinct resamples for an interval."""


@dataclass(frozen=True)
class Estimate:
    metric: Metric
    value: float
    low: float
    high: float

    def text(self, sign: str = "") -> str:
        value, low, high = (shown(x, self.metric, sign) for x in (self.value, self.low, self.high))
        return value if np.isnan(self.low) else f"{value} [{low}, {high}]"


@dataclass(frozen=True)
class Estimates:
    """A score over the test tokens of all folds together, or a difference between two such."""

    mean: Estimate
    """Over layers. Unlike the best layer's, it is not picked for its test score."""
    layers: list[Estimate]
    tokens: int
    speakers: int

    @classmethod
    def of(cls, metric: Metric, scores: Floats, speakers: pl.Series) -> Self:
        """`scores` has the observed row first, and the mean over layers in its first column."""
        count = speakers.n_unique()
        each = [
            Estimate(metric, *column)
            for column in np.vstack([scores[0], _interval(scores[1:], count)]).T.tolist()
        ]
        return cls(each[0], each[1:], len(speakers), count)


def estimate(curve: Curve, metric: Metric, seed: int, among: Mask | bool = True) -> Estimates:
    tokens = (curve.folds > 0) & among
    speakers = curve.design.tokens["speaker"].filter(tokens)
    return Estimates.of(metric, _resampled(curve, tokens, metric, seed), speakers)


def difference(first: Curve, second: Curve, metric: Metric, seed: int) -> Estimates | None:
    """On the tokens that both test, with the same speakers drawn for both. None if none is."""
    ids = [curve.design.tokens["token"] for curve in (first, second)]
    shared = ids[0].filter(first.folds > 0)
    shared = shared.filter(shared.is_in(ids[1].filter(second.folds > 0).implode()))
    if shared.is_empty():
        return None
    masks = [each.is_in(shared.implode()).to_numpy() for each in ids]
    one, other = (
        _resampled(curve, mask, metric, seed)
        for curve, mask in zip((first, second), masks, strict=True)
    )
    scores = one - other if first.rows == second.rows else one[:, :1] - other[:, :1]
    return Estimates.of(metric, scores, first.design.tokens["speaker"].filter(masks[0]))


def _resampled(curve: Curve, tokens: Mask, metric: Metric, seed: int) -> Floats:
    speakers = curve.design.tokens["speaker"].filter(tokens).rank("dense").to_numpy()
    sums = sums_by(curve, tokens, speakers.astype(np.int64) - 1)
    scores = score(metric, np.tensordot(_draws(len(sums), seed), sums, axes=1))
    return np.hstack([scores.mean(axis=1, keepdims=True), scores])


@lru_cache(maxsize=16)
def _draws(speakers: int, seed: int) -> Floats:
    """How often each resample holds each speaker. The first row is the sample itself."""
    draws = np.random.default_rng(seed).multinomial(speakers, [1 / speakers] * speakers, RESAMPLES)
    return np.vstack([np.ones(speakers), draws])


def _interval(resampled: Floats, speakers: int) -> Floats:
    """Hesterberg's expanded percentiles: the plain ones are too narrow for few speakers."""
    if speakers < MIN_SPEAKERS:
        return np.full((2, resampled.shape[1]), np.nan)
    width = special.stdtrit(speakers - 1, 0.975) * np.sqrt(speakers / (speakers - 1))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "All-NaN")  # A constant guess has no correlation.
        return np.asarray(np.nanquantile(resampled, special.ndtr([-width, width]), axis=0))
