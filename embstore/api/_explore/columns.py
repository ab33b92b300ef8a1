"""A token table's columns as filters and colours."""

from typing import Any

import numpy as np
import polars as pl

from embstore.api._explore.view import View
from embstore.inputs.sheets import require_columns
from embstore.inputs.text import composed
from embstore.schemas.errors import InputError

SHADES = 32
"""How many colours a scale of numbers has."""
LISTED = 200
"""The most values that a legend or a list of choices has."""
OTHER, MISSING, HIDDEN = 253, 254, 255
"""The shades of a value past the legend's end, of an empty cell, and of a hidden token."""

_FEW = 10


def shown(table: pl.DataFrame, view: View, *, but: str | None = None) -> pl.Series:
    """Whether each token passes the search, and the filters of all columns `but` one."""
    require_columns(table, view.filters, "The token table")
    tests = [_is_among(table[name], kept) for name, kept in view.filters.items() if name != but]
    if sought := composed(view.search).strip().lower():
        words = table[next(name for name in ("word", "text", "token") if name in table)]
        found = words.cast(pl.String).str.to_lowercase().str.contains(sought, literal=True)
        tests.append(found | (table["token"].str.to_lowercase() == sought))
    passes = pl.all_horizontal(pl.repeat(True, table.height), *tests)
    return pl.select(passes.fill_null(False)).to_series()


def commonest(column: pl.Series) -> pl.DataFrame:
    """The most frequent values, as `value` in text and `count`."""
    counts = column.cast(pl.String).drop_nulls().alias("value").value_counts()
    return counts.sort("count", "value", descending=[True, False]).head(LISTED)


def colouring(table: pl.DataFrame, view: View, drawn: pl.Series) -> dict[str, Any]:
    """Each token's `shades`: its place in the `legend`, or on the `scale` of numbers."""
    require_columns(table, [view.colour], "The token table")
    column, visible = table[view.colour], shown(table, view) & drawn
    is_few = column.drop_nulls().n_unique() <= _FEW
    if column.dtype.is_numeric() and not is_few:
        numbers = column.cast(pl.Float64)
        numbers = numbers.set(~numbers.is_finite().fill_null(False), None)
        low, high = (numbers.quantile(share) or 0 for share in (0.02, 0.98))
        shades = ((numbers - low) / (high - low or 1) * SHADES).clip(0, SHADES - 1)
        key: dict[str, Any] = {"scale": [low, high], "legend": []}
    else:
        # Values that the legend itself has switched off stay in it, to be switched on again.
        offered = commonest(column.filter(shown(table, view, but=view.colour) & drawn))
        if is_few:  # Each keeps its colour, whatever is filtered.
            values = column.drop_nulls().unique().sort().cast(pl.String).to_frame("value")
            offered = values.join(offered, "value", "left", maintain_order="left").fill_null(0)
        else:  # The colours go to the first in the legend.
            chosen = pl.col("value").is_in(view.filters.get(view.colour, []))
            offered = offered.sort(~chosen, maintain_order=True)
        text = column.cast(pl.String)
        places = text.replace_strict(offered["value"], range(offered.height), default=OTHER)
        shades = places.cast(pl.Int64).set(text.is_null(), None)
        key = {"scale": None, "legend": offered.to_dicts()}
    filled = shades.fill_null(MISSING).cast(pl.UInt8).to_numpy()
    return key | {
        "shades": np.where(visible.to_numpy(), filled, HIDDEN).astype(np.uint8),
        "shown": visible.sum(),
    }


def _is_among(column: pl.Series, values: list[str]) -> pl.Series:
    kept = column.cast(pl.String).is_in([composed(each) for each in values])
    for value in values if column.dtype.is_numeric() else ():
        low, dots, high = value.partition("..")
        try:
            kept |= column.is_between(float(low or "-inf"), float((high if dots else low) or "inf"))
        except ValueError:
            raise InputError(
                f'"{column.name}" has numbers, and "{value}" is none. Write 3, or a range: 0.5..2.'
            ) from None
    return kept
