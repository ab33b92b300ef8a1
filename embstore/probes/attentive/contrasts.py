"""Paired t-tests between poolings, over tokens and over speakers."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy import special

from embstore.probes.attentive.curve import PooledCurve, best_of
from embstore.probes.scores import Floats
from embstore.schemas.pooling import Contrast, is_named

LEVEL = 0.05


@dataclass(frozen=True)
class TTest:
    difference: float
    t: float
    df: int
    p: float
    """Two-sided. NaN, like `t`, where the differences do not vary."""

    @classmethod
    def of(cls, differences: Floats) -> Self:
        mean, df = float(differences.mean()), len(differences) - 1
        if np.ptp(differences) == 0:
            return cls(mean, np.nan, df, np.nan)
        t = mean / float(differences.std(ddof=1) / np.sqrt(len(differences)))
        return cls(mean, t, df, float(2 * special.stdtr(df, -abs(t))))


@dataclass(frozen=True)
class Tested:
    """The error of a contrast's first side less that of its second."""

    contrast: Contrast
    leader: PooledCurve
    sides: tuple[PooledCurve, ...]
    """The best of each side. Empty where the contrast takes their means."""
    tokens: TTest
    """It takes one speaker's tokens for independent, so its p is too small."""
    speakers: TTest


def contrasts_of(leader: PooledCurve) -> Iterator[Tested]:
    """Those of the recipe's for which both sides ran."""
    tested = leader.folds > 0
    speakers = leader.design.tokens["speaker"].filter(tested).rank("dense").to_numpy() - 1
    for contrast in leader.design.experiment.contrast:
        first, second = (
            [curve for curve in leader.members if is_named(curve.pooling, names)]
            for names in (contrast.poolings, contrast.minus)
        )
        if first and second:
            sides = (best_of(first), best_of(second)) if contrast.take == "best" else ()
            gaps = (_errors(sides[:1] or first) - _errors(sides[1:] or second))[tested]
            means = np.bincount(speakers, gaps) / np.bincount(speakers)
            yield Tested(contrast, leader, sides, TTest.of(gaps), TTest.of(means))


def contrast_table(tests: Sequence[Tested]) -> pl.DataFrame:
    return pl.DataFrame(
        {name: each.leader.key[name] for name in ("experiment", "model", "window")}
        | {"contrast": each.contrast.title, "over": unit}
        | asdict(test)
        for each in tests
        for unit, test in (("tokens", each.tokens), ("speakers", each.speakers))
    ).fill_nan(None)


def _errors(curves: Sequence[PooledCurve]) -> Floats:
    """Each token's squared error, or whether its class was missed, averaged over the fits."""
    design = curves[0].design
    gaps = np.concatenate([curve.predicted for curve in curves]) - design.targets
    return np.asarray((gaps**2 if design.label_type == "number" else gaps != 0).mean(axis=0))
