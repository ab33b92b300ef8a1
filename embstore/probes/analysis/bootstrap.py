"""95% intervals by resampling what the folds hold out, whose tokens are not independent."""

import warnings
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import polars as pl
from scipy import special

from embstore.probes.analysis.scores import Floats, score, shown, sums_by
from embstore.probes.design.folds import Mask
from embstore.probes.fit.curve import Curve
from embstore.probes.recipes.recipe import Metric

RESAMPLES = 2000
MIN_UNITS = 5
"""Fewer have too few distinct resamples for an interval."""
SHARED_TRAINING = 1.5
"""The factor on the variance of a cross-validated score.

Each fold's test tokens train the other folds' probes, so the folds' errors go together, which
resampling fixed predictions cannot see. That adds nothing for an easy label and doubles the
variance, at most, for one that cannot be learnt.
"""
SHARED_TRAINING_FOR_NUMBERS = 2.5
"""From simulations. A rating may be one value a speaker, and a few say little of its tails."""

_RANGES = {"accuracy": (0, 1), "balanced_accuracy": (0, 1), "pcc": (-1, 1), "mse": (0, np.inf)}


@dataclass(frozen=True)
class Estimate:
    metric: Metric
    value: float
    low: float
    high: float

    def text(self, sign: str = "") -> str:
        value, low, high = (shown(x, self.metric, sign) for x in (self.value, self.low, self.high))
        return f"{value} [{low}, {high}]" if self.low < self.high else value


@dataclass(frozen=True)
class Estimates:
    """A score over the test tokens of all folds together, or a difference between two such."""

    mean: Estimate
    """Over layers. Unlike the best layer's, it is not picked for its test score."""
    layers: list[Estimate]
    tokens: int
    speakers: int


def widening(curve: Curve) -> float:
    """The factor on the variance of its scores and of tests on them."""
    if len(curve.splits) == 1:
        return 1
    return SHARED_TRAINING_FOR_NUMBERS if curve.design.label_type == "number" else SHARED_TRAINING


def estimate(curve: Curve, metric: Metric, seed: int, among: Mask | bool = True) -> Estimates:
    return _estimates([(curve, (curve.folds > 0) & among)], metric, seed)


def difference(first: Curve, second: Curve, metric: Metric, seed: int) -> Estimates | None:
    """On the tokens that both test, with the same units drawn for both. None if none is."""
    ids = [curve.design.tokens["token"] for curve in (first, second)]
    shared = ids[0].filter(first.folds > 0)
    shared = shared.filter(shared.is_in(ids[1].filter(second.folds > 0).implode()))
    if shared.is_empty():
        return None
    masks = [each.is_in(shared.implode()).to_numpy() for each in ids]
    return _estimates(list(zip((first, second), masks, strict=True)), metric, seed)


def _estimates(terms: list[tuple[Curve, Mask]], metric: Metric, seed: int) -> Estimates:
    """Of one curve on some of its tokens, or of that less a second.

    A claim about unseen words rests on the words that were drawn, so those are resampled too,
    and the interval spans both.
    """
    tokens = terms[0][0].design.tokens.filter(terms[0][1])
    held_out = (name for curve, _ in terms for name in curve.design.experiment.folds.held_out)
    units = [name for name in held_out if all(name in curve.design.tokens for curve, _ in terms)]
    factor = max(widening(curve) for curve, _ in terms)
    intervals = []
    for unit in dict.fromkeys(units or ["speaker"]):
        scores, *other = (_resampled(*term, unit, metric, seed) for term in terms)
        if other:
            alike = terms[0][0].rows == terms[1][0].rows
            if terms[0][0].time_ms is not None:  # A baseline is set against each layer of a step.
                alike, other = True, [other[0][:, :1]]
            scores = scores - other[0] if alike else scores[:, :1] - other[0][:, :1]
        spread = _interval(scores[1:], tokens[unit].n_unique()) - scores[0]
        if other and metric == "mse":  # A sample misjudges which way squared errors are skewed.
            spread = np.abs(spread).max(axis=0) * [[-1], [1]]
        intervals.append(scores[0] + spread * np.sqrt(factor))
    bounds = np.stack([np.min(intervals, axis=0)[0], np.max(intervals, axis=0)[1]])
    bounds = bounds.clip(*_RANGES[metric]) if len(terms) == 1 else bounds
    mean, *layers = (Estimate(metric, *each) for each in np.vstack([scores[0], bounds]).T.tolist())
    return Estimates(mean, layers, tokens.height, tokens["speaker"].n_unique())


def _resampled(curve: Curve, tokens: Mask, unit: str, metric: Metric, seed: int) -> Floats:
    """The observed scores in the first row, and the mean over layers in the first column."""
    units = curve.design.tokens[unit].filter(tokens).cast(pl.String).fill_null("").rank("dense")
    sums = sums_by(curve, tokens, units.to_numpy().astype(np.int64) - 1)
    scores = score(metric, np.tensordot(_draws(len(sums), seed), sums, axes=1))
    return np.hstack([scores.mean(axis=1, keepdims=True), scores])


@lru_cache(maxsize=16)
def _draws(units: int, seed: int) -> Floats:
    """How often each resample holds each unit. The first row is the sample itself."""
    draws = np.random.default_rng(seed).multinomial(units, [1 / units] * units, RESAMPLES)
    return np.vstack([np.ones(units), draws])


def _interval(resampled: Floats, units: int) -> Floats:
    """Hesterberg's expanded percentiles: the plain ones are too narrow for few units."""
    if units < MIN_UNITS:
        return np.full((2, resampled.shape[1]), np.nan)
    width = special.stdtrit(units - 1, 0.975) * np.sqrt(units / (units - 1))
    quantile = np.nanquantile if np.isnan(resampled).any() else np.quantile
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "All-NaN")  # A constant guess has no correlation.
        return np.asarray(quantile(resampled, special.ndtr([-width, width]), axis=0))
