"""What a measure is given, and what the measures share."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from embstore.probes.design.folds import TooLittleData
from embstore.schemas.layers import Layer

Matrix = NDArray[np.float64]
Layers = Sequence[NDArray[np.float32]]
"""Of one or several models on the same tokens, each as (token, feature)."""


TOKENS_PER_COMPONENT = 10


class ByLayer(NamedTuple):
    """What a measure gives that takes each layer alone."""

    conditions: list[str]
    values: Matrix
    """(layer, condition)"""
    details: dict[str, pl.DataFrame]


def placed(model: str, layer: Layer, table: pl.DataFrame) -> pl.DataFrame:
    """With the model and the layer as its first columns."""
    return table.select(pl.lit(model).alias("model"), pl.lit(str(layer)).alias("layer"), pl.all())


def all_pairs[Prepared](
    layers: Layers,
    against: Layers,
    prepare: Callable[[Matrix], Prepared],
    compare: Callable[[Prepared, Prepared], float],
) -> Matrix:
    """(layer, layer of `against`, or else of the same). `prepare` takes centred vectors."""

    def prepared(some: Layers) -> list[Prepared]:
        wide = (each.astype(np.float64) for each in some)
        return [prepare(each - each.mean(axis=0)) for each in wide]

    rows = prepared(layers)
    columns = prepared(against) or rows
    return np.array([[compare(row, column) for column in columns] for row in rows])


def components(centred: Matrix, most: int | None = None) -> Matrix:
    """Unit-length scores of the leading principal components.

    With about as many components as tokens, any two layers would seem to say the same.
    """
    affordable = len(centred) // TOKENS_PER_COMPONENT
    if affordable < 2:
        raise TooLittleData(f"It needs {2 * TOKENS_PER_COMPONENT} tokens, and has {len(centred)}.")
    scores, sizes, _ = np.linalg.svd(centred, full_matrices=False)
    count = min(affordable, most or affordable, int((sizes > 1e-6 * sizes[0]).sum()))
    return scores[:, :count]
