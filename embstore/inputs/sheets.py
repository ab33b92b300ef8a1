"""Users' tables: corpora, metadata and tokens come in, results go out."""

import csv
import io
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import IO

import polars as pl

from embstore.inputs.text import read_text
from embstore.schemas.errors import InputError, listing

SHEET_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")

_TEXT_COLUMNS = ("audio", "recording", "speaker", "text", "token", "utterance")
_KNOWN_COLUMNS = (*_TEXT_COLUMNS, "channel", "start", "end")
# No leading zeros and no more digits than a float holds: those are identifiers.
_NUMBER = r"^[-+]?((0|[1-9]\d{0,14})(\.\d*)?|\.\d+)([eE][-+]?\d{1,3})?$"
_MAYBE_THOUSANDS = r"^[-+]?[1-9]\d{0,2},\d{3}$"
_MISSING = ["NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL"]
_SEPARATORS = ",\t;|"
_TITLE_ROWS = 20
"""How far down the header may be."""

_Row = list[str | None]


def read_sheet(path: Path, *, as_text: Collection[str] = ()) -> pl.DataFrame:
    """Read a table. Identifiers are text; other columns are numbers where every cell is one."""
    text_columns = (*_TEXT_COLUMNS, *as_text)
    if path.suffix.lower() == ".parquet":
        table = _read_parquet(path)
    else:
        rows, separator = _read_excel(path) if path.suffix.lower() == ".xlsx" else _split(path)
        table = _under_header(rows, path)
        table = table.with_columns(
            _typed(column, separator) for column in table if column.name not in text_columns
        )
    if table.is_empty():
        raise InputError(f"{path.name} has no rows.")
    return table.with_columns(
        pl.col(name).cast(pl.String) for name in text_columns if name in table.columns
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


def write_csv(table: pl.DataFrame, out: Path | IO[bytes], *, header: bool = True) -> None:
    """Write a CSV file in which no text can become a spreadsheet formula."""
    formula = r"^([=+\-@\t\r])"
    safe = table.with_columns(pl.col(pl.String).str.replace(formula, "'$1"))
    safe.columns = pl.Series(table.columns).str.replace(formula, "'$1").to_list()
    safe.write_csv(out, include_header=header)


def _read_parquet(path: Path) -> pl.DataFrame:
    try:
        table = pl.read_parquet(path, glob=False)
    except (OSError, pl.exceptions.PolarsError) as error:
        raise InputError(f"{path.name} cannot be read as Parquet: {error}") from error
    table.columns = _column_names(table.columns, path)
    return table


def _read_excel(path: Path) -> tuple[dict[int, _Row], None]:
    """The first worksheet's rows as text, so that one rule types the cells of every format."""
    import fastexcel

    try:
        sheet = fastexcel.read_excel(path).load_sheet(0, header_row=None, dtypes="string")
        return _filled(enumerate(sheet.to_polars().iter_rows(), 1)), None
    except fastexcel.FastExcelError as error:
        raise InputError(f"{path.name} cannot be read as an Excel file. Save it as CSV.") from error


def _split(path: Path) -> tuple[dict[int, _Row], str]:
    """The rows by their line numbers, and the separator that gives the likeliest header."""
    text = read_text(path)
    top = [line for line in text[:100_000].splitlines() if line.strip()][:_TITLE_ROWS]

    def merit(separator: str) -> tuple[bool, int]:
        rows = list(_filled(enumerate(csv.reader(top, delimiter=separator))).values())
        header = rows[_header_position(rows)] if rows else []
        return _has_known_name(header), _width(header)

    separator = max(_SEPARATORS, key=merit)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, strict=True)
    try:
        return _filled((reader.line_num, row) for row in reader), separator
    except csv.Error as error:
        raise InputError(
            f"{path.name}, line {reader.line_num}: {error}. Check its quotes and separators."
        ) from error


def _filled(rows: Iterable[tuple[int, Sequence[str | None]]]) -> dict[int, _Row]:
    stripped = ((line, [(cell or "").strip() or None for cell in row]) for line, row in rows)
    return {line: row for line, row in stripped if any(row)}


def _header_position(rows: list[_Row]) -> int:
    """The first row with a column name that we know, else the first that is no mere title."""
    top = rows[:_TITLE_ROWS]
    widest = max(map(_width, top))
    candidates = [number for number, row in enumerate(top) if 2 * _width(row) > widest]
    named = [number for number, row in enumerate(top) if _has_known_name(row)]
    # A lone cell may be a title that happens to be a column's name.
    return next((number for number in named if _width(top[number]) > 1), (named or candidates)[0])


def _has_known_name(row: _Row) -> bool:
    return any(cell and cell.lower() in _KNOWN_COLUMNS for cell in row)


def _width(row: _Row) -> int:
    return sum(cell is not None for cell in row)


def _under_header(rows: dict[int, _Row], path: Path) -> pl.DataFrame:
    if not rows:
        return pl.DataFrame()
    (_, header), *body = list(rows.items())[_header_position(list(rows.values())) :]
    for line, row in body:
        if any(row[len(header) :]):
            raise InputError(
                f"{path.name}, line {line}: {len(row)} cells under {len(header)} column names. "
                "Check its quotes and separators."
            )
    names = _column_names([cell or "" for cell in header], path)
    # Tables that were joined end to end repeat their header.
    cells = [(row + [None] * len(names))[: len(names)] for _, row in body if row != header]
    table = pl.DataFrame(cells, schema=dict.fromkeys(names, pl.String), orient="row")
    return table.drop(
        name
        for name, cell in zip(names, header, strict=True)
        if not cell and not table[name].count()
    )


def _column_names(header: list[str], path: Path) -> list[str]:
    names = [name.strip() or f"column_{number}" for number, name in enumerate(header, 1)]
    names = [name.lower() if name.lower() in _KNOWN_COLUMNS else name for name in names]
    if len(set(names)) < len(names):
        raise InputError(f"{path.name} has two columns of one name: {listing(names, 30)}.")
    return names


def _typed(column: pl.Series, separator: str | None) -> pl.Series:
    cells = column.replace(_MISSING, None)
    # 1,234 is a decimal beside semicolons, or beside 1,5. Otherwise it is unclear, and stays text.
    commas = cells.filter(cells.str.contains(",", literal=True))
    decimal_comma = not cells.str.contains(".", literal=True).any() and (
        separator == ";" or not commas.str.contains(_MAYBE_THOUSANDS).all()
    )
    numbers = cells.str.replace(",", ".", literal=True) if decimal_comma else cells
    if cells.is_null().all():
        return column
    if cells.str.to_lowercase().is_in(["true", "false"]).all():
        return cells.str.to_lowercase() == "true"
    if numbers.str.contains(_NUMBER).all():
        return numbers.cast(pl.Float64 if numbers.str.contains("[.eE]").any() else pl.Int64)
    return column
