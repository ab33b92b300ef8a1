"""The tables and titles of learned poolings."""

from collections.abc import Iterable, Sequence

import polars as pl

from embstore.probes.fit.curve import Curve
from embstore.probes.fit.selection import leaders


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


def probe_title(leader: Curve, among: Sequence[Curve]) -> str:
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
