"""Metrics. Each follows from sums over tokens, so folds and resamples need only add those up."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from embstore.probes.design.folds import Mask
from embstore.probes.fit.curve import Curve
from embstore.probes.recipes.recipe import LabelType, Metric
from embstore.schemas.grid import Integers

Floats = NDArray[np.float64]

METRICS: dict[LabelType, tuple[Metric, Metric]] = {
    "classes": ("balanced_accuracy", "accuracy"),
    "number": ("pcc", "mse"),
}
"""Findings use the first, which an uneven label cannot flatter."""

METRIC_NAMES: dict[Metric, str] = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "pcc": "Pearson's r",
    "mse": "mean squared error",
}


def main_metric(curve: Curve) -> Metric:
    return METRICS[curve.design.label_type][0]


def is_share(metric: Metric) -> bool:
    """Whether it is shown in per cent."""
    return metric in METRICS["classes"]


def metric_title(metric: Metric) -> str:
    name = METRIC_NAMES[metric]
    return name[0].upper() + name[1:] + (" (%)" if is_share(metric) else "")


def shown(value: float | None, metric: Metric, sign: str = "") -> str:
    if value is None or np.isnan(value):
        return "–"
    if is_share(metric):
        return f"{100 * value:{sign}.1f}"
    return f"{value:{sign}.2f}" if metric == "pcc" else f"{value:{sign}.3g}"


def sums_by(curve: Curve, tokens: Mask, groups: Integers) -> Floats:
    """(group, layer, statistic) over these tokens, whose groups are numbered from 0."""
    columns = tokens[curve.owners]
    if curve.frames is not None:
        groups = groups.repeat(curve.frames[tokens])
    truth, count = curve.design.targets[curve.owners[columns]], int(groups.max()) + 1
    guesses, layers = (each[columns] for each in curve.predicted), []
    if curve.design.label_type == "classes":
        classes = len(curve.design.classes)
        cells = groups * classes + truth.astype(np.int64)
        sums = np.empty((count, len(curve.predicted), 2, classes))
        sums[:, :, 0] = np.bincount(cells, None, count * classes).reshape(count, 1, classes)
        for row, guess in enumerate(guesses):
            sums[:, row, 1] = np.bincount(cells, guess == truth, count * classes).reshape(count, -1)
        return sums.reshape(count, -1, 2 * classes)
    for row, guess in enumerate(guesses):
        x, y = curve.departures[0][columns], curve.departures[1][row, columns]
        # Measured from a value of their own, constants have a variance of exactly 0.
        x, y = x - x[0], y - y[0]
        terms = (np.ones(len(x)), x, y, x * x, y * y, x * y, (truth - guess) ** 2)
        layers.append(np.stack([np.bincount(groups, each, count) for each in terms], axis=1))
    return np.stack(layers, axis=1).astype(np.float64)


def score(metric: Metric, sums: Floats) -> Floats:
    """From (..., statistic). NaN where it is undefined, as balanced accuracy is without a class."""
    with np.errstate(divide="ignore", invalid="ignore"):
        if is_share(metric):
            tokens, correct = np.split(sums, 2, axis=-1)
            if metric == "accuracy":
                return np.asarray(correct.sum(-1) / tokens.sum(-1))
            return np.asarray((correct / tokens).mean(-1))
        x, y, xx, yy, xy, error = np.moveaxis(sums[..., 1:] / sums[..., :1], -1, 0)
        if metric == "mse":
            return np.asarray(error)
        varies = (xx - x * x > 1e-12 * xx) & (yy - y * y > 1e-12 * yy)
        return np.where(varies, (xy - x * y) / np.sqrt((xx - x * x) * (yy - y * y)), np.nan)


def by_fold(curve: Curve, metric: Metric) -> Floats:
    """(fold, layer)"""
    return score(metric, _fold_sums(curve))


def pooled(curve: Curve, metric: Metric) -> Floats:
    """For each row, over the test tokens of all folds."""
    return score(metric, _fold_sums(curve).sum(axis=0))


def _fold_sums(curve: Curve) -> Floats:
    tested = curve.folds > 0
    return sums_by(curve, tested, curve.folds[tested] - 1)


def fold_sizes(curve: Curve) -> pl.DataFrame:
    """Where a fold has several fits, `n_train` is their mean. With `each_frame`, in frames."""
    owners = curve.owners
    sizes = pl.DataFrame(
        {"fold": s.fold, "n_train": int(s.train[owners].sum()), "n_test": int(s.test[owners].sum())}
        for s in curve.splits
    )
    return sizes.group_by("fold", maintain_order=True).agg(
        pl.col("n_train").mean().round().cast(pl.Int64), pl.col("n_test").sum()
    )


def score_table(curve: Curve) -> pl.DataFrame:
    """A row for each layer and fold."""
    rows = curve.row_keys.join(fold_sizes(curve), how="cross", maintain_order="left_right")
    sums = _fold_sums(curve)
    return rows.with_columns(
        pl.Series(metric, score(metric, sums).T.ravel(), nan_to_null=True)
        for metric in sorted(METRICS[curve.design.label_type])
    )
