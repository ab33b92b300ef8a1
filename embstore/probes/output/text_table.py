"""A table, as the page shows it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import polars as pl


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    names: int = 1
    """How many columns, from the left, name the row. The rest are numbers."""
    note: str = ""

    @classmethod
    def of(cls, title: str, table: pl.DataFrame, note: str = "") -> Self:
        names = table.dtypes.count(pl.String())
        rows = [list(map(_cell, row)) for row in table.rows()]
        return cls(title, table.columns, rows, names, note)

    @classmethod
    def crossed(
        cls,
        title: str,
        names: Sequence[str],
        cells: Iterable[tuple[Sequence[str], str, str]],
        note: str = "",
    ) -> Self:
        """From the row, the column and the text of each cell."""
        rows: dict[tuple[str, ...], dict[str, str]] = {}
        for row, column, text in cells:
            rows.setdefault(tuple(row), {})[column] = text
        columns = list(dict.fromkeys(column for row in rows.values() for column in row))
        lines = [[*key, *(row.get(column, "") for column in columns)] for key, row in rows.items()]
        return cls(title, [*names, *columns], lines, len(names), note)


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:,.1f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else value or ""
