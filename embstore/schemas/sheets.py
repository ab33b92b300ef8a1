"""Users' tables: corpora, metadata and tokens come in, results go out."""

import csv
import io
from collections.abc import Collection
from pathlib import Path

import polars as pl

from embstore.schemas.errors import InputError, listing
from embstore.schemas.text import read_text

SHEET_SUFFIXES = (".csv", ".tsv", ".parquet")

_IDENTIFIERS = ("audio", "recording", "speaker", "token", "utterance")
_KNOWN_COLUMNS = (*_IDENTIFIERS, "start", "end")
# No leading zeros and no more digits than a float holds: those are identifiers.
_NUMBER = r"^[-+]?((0|[1-9]\d{0,14})(\.\d*)?|\.\d+)([eE][-+]?\d{1,3})?$"
_MISSING = ["NA", "N/A", "#N/A", "NaN", "nan"]


def read_sheet(path: Path) -> pl.DataFrame:
    """Read a table. Identifiers are text; other columns are numbers where every cell is one."""
    table = _read_parquet(path) if path.suffix.lower() == ".parquet" else _read_delimited(path)
    if table.is_empty():
        raise InputError(f"{path.name} has no rows.")
    return table.with_columns(
        pl.col(name).cast(pl.String) for name in _IDENTIFIERS if name in table.columns
    )


def require_columns(table: pl.DataFrame, columns: Collection[str], place: str) -> None:
    if missing := [name for name in columns if name not in table.columns]:
        raise InputError(
            f"{place} has no column {listing(missing)}. It has {listing(table.columns, 30)}."
        )


def require_filled(table: pl.DataFrame, column: str, place: str) -> None:
    if rows := (table[column].is_null().arg_true() + 1).to_list():
        raise InputError(f'{place}: "{column}" is empty in data row {listing(rows)}. Fill it in.')


def require_unique(table: pl.DataFrame, column: str, place: str) -> None:
    if repeated := table[column].filter(table[column].is_duplicated()).unique().sort().to_list():
        raise InputError(
            f"{place} has the same {column} more than once: {listing(repeated)}. "
            f"Give each row its own {column} name."
        )


def seconds(column: pl.Series, place: str) -> pl.Series:
    """A column of times as floats, in which empty cells stay empty."""
    plain = column.dtype.is_numeric() or column.dtype in (pl.String, pl.Null)
    times = (column if plain else pl.repeat(None, len(column), eager=True)).cast(
        pl.Float64, strict=False
    )
    wrong = column.is_not_null() & ~(times.abs() < 1e7).fill_null(False)
    if wrong.any():
        row = wrong.arg_true()[0]
        raise InputError(
            f'{place}: "{column.name}" is "{column[row]}" in data row {row + 1}. '
            "Give times in seconds, such as 12.34."
        )
    return times.alias(column.name)


def write_csv(table: pl.DataFrame, path: Path) -> None:
    """Write a CSV file in which no text can become a spreadsheet formula."""
    formula = r"^([=+\-@\t\r])"
    safe = table.with_columns(pl.col(pl.String).str.replace(formula, "'$1"))
    safe.columns = pl.Series(table.columns).str.replace(formula, "'$1").to_list()
    safe.write_csv(path)


def _read_parquet(path: Path) -> pl.DataFrame:
    try:
        table = pl.read_parquet(path, glob=False)
    except (OSError, pl.exceptions.PolarsError) as error:
        raise InputError(f"{path.name} cannot be read as Parquet: {error}") from error
    table.columns = _column_names(table.columns, path)
    return table


def _read_delimited(path: Path) -> pl.DataFrame:
    text = read_text(path).lstrip("\r\n")
    separator = max(",\t;", key=text.partition("\n")[0].count)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True)
    try:
        header = _column_names(next(reader, []), path)
        rows = []
        for row in reader:
            cells = [cell.strip() or None for cell in row]
            if any(cells[len(header) :]):
                raise csv.Error(f"{len(cells)} cells under {len(header)} column names")
            if any(cells):
                rows.append((cells + [None] * len(header))[: len(header)])
    except csv.Error as error:
        raise InputError(
            f"{path.name}, line {reader.line_num}: {error}. Check its quotes and separators."
        ) from error
    table = pl.DataFrame(rows, schema=dict.fromkeys(header, pl.String), orient="row")
    return table.with_columns(
        _typed(column, decimal_comma=separator == ";")
        for column in table
        if column.name not in _IDENTIFIERS
    )


def _column_names(header: list[str], path: Path) -> list[str]:
    names = [name.strip() or f"column_{number}" for number, name in enumerate(header, 1)]
    names = [name.lower() if name.lower() in _KNOWN_COLUMNS else name for name in names]
    if len(set(names)) < len(names):
        raise InputError(f"{path.name} has two columns of one name: {listing(names, 30)}.")
    return names


def _typed(column: pl.Series, *, decimal_comma: bool) -> pl.Series:
    cells = column.replace(_MISSING, None)
    numbers = cells.str.replace(",", ".", literal=True) if decimal_comma else cells
    if cells.is_null().all():
        return column
    if cells.str.to_lowercase().is_in(["true", "false"]).all():
        return cells.str.to_lowercase() == "true"
    if numbers.str.contains(_NUMBER).all():
        return numbers.cast(pl.Float64 if numbers.str.contains("[.eE]").any() else pl.Int64)
    return column
