"""Paired t-tests between poolings, held to the standard of the intervals."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy import special

from embstore.probes.analysis.bootstrap import MIN_UNITS, widening
from embstore.probes.analysis.scores import Floats
from embstore.probes.fit.curve import Curve
from embstore.probes.fit.selection import best_of
from embstore.probes.recipes.poolings import Contrast, is_named

LEVEL = 0.05


@dataclass(frozen=True)
class TTest:
    difference: float
    t: float
    df: int
    p: float
    """Two-sided. NaN, like `t`, where the differences are too few or do not vary."""

    @classmethod
    def of(cls, differences: Floats, factor: float) -> Self:
        mean, df = float(differences.mean()), len(differences) - 1
        if len(differences) < MIN_UNITS or np.ptp(differences) == 0:
            return cls(mean, np.nan, df, np.nan)
        t = mean / float(np.sqrt(factor * differences.var(ddof=1) / len(differences)))
        return cls(mean, t, df, float(2 * special.stdtr(df, -abs(t))))


@dataclass(frozen=True)
class Tested:
    """The error of a contrast's first side less that of its second."""

    contrast: Contrast
    leader: Curve
    sides: tuple[Curve, ...]
    """The best of each side. Empty where the contrast takes their means."""
    tokens: TTest
    """It takes one speaker's tokens for independent, so its p is too small."""
    groups: dict[str, TTest]
    """Over "speakers", and over the values of a column that the folds hold out too."""

    @property
    def weakest(self) -> tuple[str, TTest]:
        """The test that a finding rests on, and what it is over."""
        return max(self.groups.items(), key=lambda each: np.nan_to_num(each[1].p, nan=np.inf))


def contrasts_of(leader: Curve) -> Iterator[Tested]:
    """Those of the recipe's for which both sides ran."""
    tested = leader.folds > 0
    columns = filter(None, ("speaker", leader.design.experiment.folds.unseen))
    units = {f"{name}s": leader.design.tokens[name].filter(tested) for name in columns}
    for contrast in leader.design.experiment.contrast:
        first, second = (
            [curve for curve in leader.members if is_named(curve.pooling, names)]
            for names in (contrast.poolings, contrast.minus)
        )
        if first and second:
            sides = (best_of(first), best_of(second)) if contrast.take == "best" else ()
            gaps = (_errors(sides[:1] or first) - _errors(sides[1:] or second))[tested]
            groups = {
                name: TTest.of(_means(gaps, each), widening(leader)) for name, each in units.items()
            }
            yield Tested(contrast, leader, sides, TTest.of(gaps, widening(leader)), groups)


def contrast_table(tests: Sequence[Tested]) -> pl.DataFrame:
    return pl.DataFrame(
        {name: each.leader.key[name] for name in ("experiment", "model", "window")}
        | {"contrast": each.contrast.title, "over": unit}
        | asdict(test)
        for each in tests
        for unit, test in {"tokens": each.tokens, **each.groups}.items()
    ).fill_nan(None)


def _means(gaps: Floats, units: pl.Series) -> Floats:
    numbers = units.cast(pl.String).fill_null("").rank("dense").to_numpy() - 1
    return np.asarray(np.bincount(numbers, gaps) / np.bincount(numbers))


def _errors(curves: Sequence[Curve]) -> Floats:
    """Each token's squared error, or whether its class was missed, averaged over the fits."""
    design = curves[0].design
    gaps = np.concatenate([curve.predicted for curve in curves]) - design.targets
    return np.asarray((gaps**2 if design.label_type == "number" else gaps != 0).mean(axis=0))
