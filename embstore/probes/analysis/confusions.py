"""Which classes a probe takes for which, and how much of each it finds."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from embstore.probes.fit.curve import Curve
from embstore.schemas.grid import Integers


def confusion(curve: Curve, row: int) -> Integers:
    """(true class, predicted class): the test tokens of all folds, for a row of `predicted`."""
    classes, tested = len(curve.design.classes), (curve.folds > 0)[curve.owners]
    cells = classes * curve.design.targets[curve.owners[tested]] + curve.predicted[row, tested]
    return np.bincount(cells.astype(np.int64), minlength=classes**2).reshape(classes, classes)


def confusion_table(curves: Iterable[Curve]) -> pl.DataFrame:
    """The cells that are not 0."""
    tables = []
    for curve in (each for each in curves if each.design.label_type == "classes"):
        names, keys = curve.design.classes.cast(pl.String), curve.row_keys
        for row in range(keys.height):
            counts = confusion(curve, row)
            true, guessed = counts.nonzero()
            cells = {
                "label": names[true],
                "predicted": names[guessed],
                "tokens": counts[counts > 0],
            }
            tables.append(keys[row].join(pl.DataFrame(cells), how="cross", maintain_order="right"))
    return pl.concat(tables, how="diagonal") if tables else pl.DataFrame()


def recall_table(confusions: pl.DataFrame) -> pl.DataFrame:
    """The share of each class's tokens that were found. Its mean is the balanced accuracy."""
    if confusions.is_empty():
        return confusions
    tokens = pl.col("tokens")
    found = tokens.filter(pl.col("label") == pl.col("predicted"))
    rows = confusions.group_by(pl.exclude("predicted", "tokens"), maintain_order=True)
    return rows.agg(tokens.sum(), recall=found.sum() / tokens.sum())
