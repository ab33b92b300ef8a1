"""Speakers' distances against a rating."""

from statistics import NormalDist

import numpy as np
import polars as pl

MIN_SPEAKERS = 5

_Z = NormalDist().inv_cdf(0.975)


def correlations(speakers: pl.DataFrame, baseline: str | None) -> pl.DataFrame:
    """Pearson's r of `relative` with `rating` in each layer, and that less the baseline's.

    An r has Fisher's 95% interval, and a difference Zou's (2007) for two that share a variable.
    """
    base = speakers.filter(pl.col("model").eq_missing(baseline)).select("speaker", base="relative")
    paired = speakers.join(base, "speaker", "left", maintain_order="left")
    rows = []
    for (model, layer), own in paired.group_by("model", "layer", maintain_order=True):
        r, low, high = _estimate(own, "relative", "rating")
        row = {"model": model, "layer": layer, "speakers": own.height}
        row |= {"r": r, "low": low, "high": high}
        if baseline:
            gap = [np.nan] * 3 if model == baseline else _difference(own.drop_nulls("base"))
            row |= zip(("difference", "difference_low", "difference_high"), gap, strict=True)
        rows.append(row)
    return pl.DataFrame(rows).fill_nan(None)


def _estimate(table: pl.DataFrame, one: str, other: str) -> tuple[float, float, float]:
    if table.height < MIN_SPEAKERS:
        return np.nan, np.nan, np.nan
    r, margin = table.select(pl.corr(one, other)).item(), _Z / np.sqrt(table.height - 3)
    low, high = np.tanh(np.arctanh(np.clip(r, -1 + 1e-12, 1 - 1e-12)) + np.array([-margin, margin]))
    return r, low, high


def _difference(table: pl.DataFrame) -> list[float]:
    (a, a_low, a_high), (b, b_low, b_high) = (
        _estimate(table, each, "rating") for each in ("relative", "base")
    )
    ab = _estimate(table, "relative", "base")[0]
    shared = (ab - a * b / 2) * (1 - a**2 - b**2 - ab**2) + ab**3
    alike = np.clip(shared / max((1 - a**2) * (1 - b**2), 1e-12), -1, 1)
    below, above = (
        np.sqrt((one - other) ** 2 + 2 * (1 - alike) * one * other)
        for one, other in ((a - a_low, b_high - b), (a_high - a, b - b_low))
    )
    return [a - b, a - b - below, a - b + above]
