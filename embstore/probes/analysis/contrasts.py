"""A contrast: paired t-tests on the errors of two sets of predictions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy import special

from embstore.probes.analysis.bootstrap import MIN_UNITS, widening
from embstore.probes.fit.best import best_of
from embstore.probes.fit.curve import Curve
from embstore.probes.recipes.learned_pooling import is_named

LEVEL = 0.05


@dataclass(frozen=True)
class TTest:
    difference: float
    t: float
    df: int
    p: float
    """Two-sided. NaN, like `t`, where the differences are too few or do not vary."""

    @classmethod
    def of(cls, differences: pl.Series, factor: float) -> Self:
        values = differences.to_numpy()
        mean, df = float(values.mean()), len(values) - 1
        if len(values) < MIN_UNITS or np.ptp(values) == 0:
            return cls(mean, np.nan, df, np.nan)
        t = mean / float(np.sqrt(factor * values.var(ddof=1) / len(values)))
        return cls(mean, t, df, float(2 * special.stdtr(df, -abs(t))))

    def text(self) -> str:
        p = "p < 0.001" if self.p < 0.001 else f"p = {self.p:.3f}"
        test = "no test" if np.isnan(self.p) else f"t({self.df}) = {self.t:.2f}, {p}"
        return f"{self.difference:+.3g} ({test})"


@dataclass(frozen=True)
class Tested:
    title: str
    probe: Curve
    chosen: list[Curve]
    """The best of each set. Empty where the contrast takes their means."""
    tests: dict[str, TTest]
    """Over "tokens", whose p is too small, and over each thing that the folds hold out."""

    @property
    def weakest(self) -> tuple[str, TTest]:
        """The test that a finding rests on, and what it is over."""
        own = ((f"{c}s", self.tests[f"{c}s"]) for c in self.probe.design.experiment.folds.held_out)
        return max(own, key=lambda each: np.nan_to_num(each[1].p, nan=np.inf))


def contrasts_of(probe: Curve) -> Iterator[Tested]:
    """Those of the recipe's for which both sets ran."""
    for contrast in probe.design.experiment.contrast:
        sets = [
            [curve for curve in probe.members if is_named(curve.pooling, names)]
            for names in (contrast.poolings, contrast.minus)
        ]
        if all(sets):
            chosen = [*map(best_of, sets)] if contrast.take == "best" else []
            first, second = [[each] for each in chosen] or sets
            yield Tested(contrast.title, probe, chosen, paired_tests(first, second))


def paired_tests(first: Sequence[Curve], second: Sequence[Curve]) -> dict[str, TTest]:
    """Of any curves of one design."""
    design = first[0].design
    pairs = _errors(first).join(_errors(second), on="token", maintain_order="left")
    rows = pairs.select("token").join(design.tokens, on="token", maintain_order="left")
    gaps = pairs.select(gap=pl.col("error") - pl.col("error_right"))
    return {
        f"{unit}s": TTest.of(
            gaps.group_by(rows[unit].alias("unit"), maintain_order=True).mean()["gap"],
            widening(first[0]),
        )
        for unit in ("token", *design.experiment.folds.held_out)
    }


def _errors(curves: Sequence[Curve]) -> pl.DataFrame:
    """Each token's squared error, or how often its class was missed, over all its predictions."""
    label, guess = pl.col("label"), pl.col("predicted")
    error = (guess - label) ** 2 if curves[0].design.label_type == "number" else guess != label
    table = pl.concat(curve.predictions() for curve in curves)
    return table.group_by("token", maintain_order=True).agg(error=error.mean())
