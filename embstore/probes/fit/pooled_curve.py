"""What a learned pooling predicted, and the choice between several."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from embstore.probes.fit.curve import Curve
from embstore.schemas.grid import Integers

BEST = "best on development"


@dataclass(frozen=True, eq=False, kw_only=True)
class PooledCurve(Curve):
    """It draws on all of its layers at once, so `predicted` has a row for each seed."""

    pooling: str
    seeds: list[int]
    development_loss: NDArray[np.float64]
    """(seed, split), as are the next two."""
    best_epoch: Integers
    converged: NDArray[np.bool_]
    members: Sequence["PooledCurve"] = ()
    """The poolings that it was chosen from, if it was."""
    attention: pl.DataFrame = field(default_factory=pl.DataFrame)
    """As `attention_table` gives it, on the curve that stands for a whole probe."""
    words: pl.DataFrame = field(default_factory=pl.DataFrame)

    @property
    def key(self) -> dict[str, str]:
        return super().key | {"pooling": self.pooling}

    @property
    def by_layer(self) -> bool:
        return False

    @property
    def rows(self) -> list[str | None]:
        return [None] * len(self.seeds)

    @property
    def row_keys(self) -> pl.DataFrame:
        return super().row_keys.with_columns(seed=pl.Series(self.seeds))

    @property
    def fits(self) -> int:
        return self.converged.size * max(1, len(self.members))

    @property
    def family(self) -> list[Curve]:
        return [*self.poolings, *filter(None, [self.beside])]

    @property
    def poolings(self) -> list["PooledCurve"]:
        """Its members and then itself, unless there was only one to choose."""
        return [*self.members, self] if len(self.members) > 1 else [self]

    @property
    def choices(self) -> Integers:
        """(seed, split): the member with the lowest development loss."""
        return np.asarray(np.argmin([each.development_loss for each in self.members], axis=0))


def best_of(members: Sequence[PooledCurve]) -> PooledCurve:
    """Chosen anew in each split, since one split's development speakers are tested in another."""
    best = replace(members[0], members=members)
    choices = best.choices

    def chosen(arrays: list[np.ndarray], choice: Integers) -> np.ndarray:
        return np.take_along_axis(np.stack(arrays), choice[None], axis=0).squeeze(0)

    by_token = np.zeros(best.predicted.shape, np.int64)
    for split, choice in zip(best.splits, choices.T, strict=True):
        by_token[:, split.test] = choice[:, None]
    return replace(
        best,
        pooling=BEST if len(members) > 1 else best.pooling,
        predicted=chosen([each.predicted for each in members], by_token),
        spreads=chosen([each.spreads for each in members], by_token),
        development_loss=chosen([each.development_loss for each in members], choices),
        best_epoch=chosen([each.best_epoch for each in members], choices),
        converged=chosen([each.converged for each in members], choices),
        unconverged=sum(each.unconverged for each in members),
    )


def training_table(curves: Iterable[Curve]) -> pl.DataFrame:
    """A row for each fit of a pooling."""
    return pl.DataFrame(
        curve.key
        | {"seed": seed, "fold": split.fold}
        | {
            "development_loss": float(curve.development_loss[row, column]),
            "best_epoch": int(curve.best_epoch[row, column]),
            "converged": bool(curve.converged[row, column]),
            "chosen": bool(leader.choices[row, column] == number),
        }
        for leader in leaders(curves)
        for number, curve in enumerate(leader.members)
        for row, seed in enumerate(curve.seeds)
        for column, split in enumerate(curve.splits)
    )


def attention_of(curves: Iterable[Curve]) -> pl.DataFrame:
    """The weights behind the figures of attention."""
    tables = [
        pl.DataFrame(each.key).drop("pooling").join(each.attention, how="cross")
        for each in leaders(curves)
    ]
    return pl.concat(tables) if tables else pl.DataFrame()


def leaders(curves: Iterable[Curve]) -> list[PooledCurve]:
    """The one curve that stands for each probe with learned poolings."""
    return [curve for curve in curves if isinstance(curve, PooledCurve) and curve.members]


def probe_title(leader: PooledCurve, among: Sequence[PooledCurve]) -> str:
    """Its label, and whatever else tells it from the others."""
    design = leader.design
    facts = [
        (design.experiment.name, {each.design.experiment.name for each in among}),
        (leader.model, {each.model for each in among}),
        (leader.window, {each.window for each in among}),
    ]
    telling = [own for own, everyone in facts if len(everyone) > 1]
    group = design.group and f"{design.experiment.each} {design.group}"
    return ", ".join(filter(None, [design.experiment.label, group, *telling]))
