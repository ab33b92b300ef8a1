"""From a file to its rows of text, with no regard yet to what they mean."""

import re
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import polars as pl

from embstore.inputs.cells import tidied
from embstore.inputs.headers import meaning
from embstore.schemas.errors import InputError


class Limits(NamedTuple):
    columns: int
    cells: int


TEXT_LIMITS = Limits(4096, 50_000_000)
WORKBOOK_LIMITS = Limits(4096, 20_000_000)
MAX_WORKBOOK_BYTES = 200 * 2**20
"""Unpacked."""
TITLE_ROWS = 20
"""How far down the header may be."""
LINE = "line"
"""A grid's first column, which has each row's place in its file."""

Row = tuple[str | None, ...]

_SEPARATORS = ",\t;|"
_SPARE_COLUMNS = 4  # In which a row that is too long shows.
_NO_ROWS = pl.DataFrame(schema=[LINE])
_QUOTED = r'^"([^"]|"")*"$'
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c\s[^>]*?\br=["\']([A-Z]{1,3})(\d{1,9})[^>]*(?<!/)>')


class OverLimit(InputError):
    """A table is past a stated limit."""


def header_position(rows: list[Row]) -> int:
    """The first row with a column name that we know, else the first that is no mere title."""
    widest = max(map(_width, rows))
    wide = [number for number, row in enumerate(rows) if 2 * _width(row) > widest]
    named = [number for number, row in enumerate(rows) if _has_known_name(row)]
    return next((number for number in named if number in wide), (named or wide or [0])[0])


def glance(text: str) -> tuple[str, Row, int]:
    """The separator that gives the likeliest header, that header, and the top's widest row."""
    top = [line for line in re.split("[\r\n]", text[:200_000]) if line.strip()][:TITLE_ROWS] or [""]
    readings = []
    for separator in _SEPARATORS:
        rows = [tuple(cell.strip('" ') or None for cell in line.split(separator)) for line in top]
        readings.append((separator, rows[header_position(rows)], max(map(len, rows))))
    return max(readings, key=lambda each: (_has_known_name(each[1]), _width(each[1])))


def delimited_grid(text: str, place: str, limits: Limits) -> tuple[pl.DataFrame, str]:
    """The rows, and their separator."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    separator, header, widest = glance(text)
    _require_size(place, text.count("\n") + 1, len(header), limits)
    width = min(widest, 2 * len(header)) + _SPARE_COLUMNS
    try:
        # Under a first line of our own, the text cannot pass for a compressed file.
        grid = pl.read_csv(
            f"{separator.join(map(str, range(width)))}\n{text}\n".encode(),
            separator=separator,
            quote_char=None if separator == "\t" else '"',
            infer_schema=False,
            truncate_ragged_lines=True,
        )
    except pl.exceptions.PolarsError as error:
        raise InputError(
            f"{place}, line {_misquoted_line(text, separator)}: a quote does not enclose a whole "
            'cell. Put that cell in quotes, and double the quotes in it, as in "5"" disk".'
        ) from error
    breaks = pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True))
    grid = _filled(grid, pl.row_index() + 1 + breaks.cum_sum() - breaks)
    return (_unquoted(grid, place) if separator == "\t" and '"' in text else grid), separator


def workbook_grid(path: Path) -> pl.DataFrame:
    """The first table, as text, so that one rule types the cells of every format."""
    import fastexcel

    try:
        _require_small_workbook(path)
        book = fastexcel.read_excel(path)
        sheets = (
            book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for name in book.sheet_names
        )
        grids = [_filled(each, pl.row_index() + 1) for each in sheets]
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, OSError) as error:
        raise InputError(f"{path.name} cannot be read as an Excel file. Save it as CSV.") from error
    # A cover sheet has no name that we know.
    grid = max(grids, key=lambda each: _has_known_name(header_of(each)), default=_NO_ROWS)
    for name, other in zip(book.sheet_names, grids, strict=True):
        if other is not grid and other.height > 1 and header_of(other) == header_of(grid):
            raise InputError(
                f'{path.name}: the worksheet "{name}" has the columns of the first, which alone '
                "would be read. Put the rows on one worksheet, or save each as a file."
            )
    return grid


def top_rows(grid: pl.DataFrame) -> list[Row]:
    return grid.head(TITLE_ROWS).drop(LINE).rows()


def header_of(grid: pl.DataFrame) -> list[str]:
    rows = top_rows(grid)
    return list(filter(None, rows[header_position(rows)])) if rows else []


def _has_known_name(row: Sequence[str | None]) -> bool:
    """A title such as "Speaker:" is none."""
    return any(cell and not cell.endswith(":") and meaning(cell) for cell in row)


def _width(row: Row) -> int:
    return sum(cell is not None for cell in row)


def _filled(cells: pl.DataFrame, lines: pl.Expr) -> pl.DataFrame:
    if cells.is_empty():
        return _NO_ROWS
    is_filled = pl.any_horizontal(pl.exclude(LINE).is_not_null())
    grid = cells.select(lines.alias(LINE), pl.all()).filter(is_filled)
    return grid.with_columns(tidied(pl.exclude(LINE))).filter(is_filled)


def _unquoted(grid: pl.DataFrame, place: str) -> pl.DataFrame:
    """Between tabs, a quote is text, unless all of them are as R or a spreadsheet adds them."""
    cells, first = pl.exclude(LINE), pl.nth(1)
    header = header_of(grid)
    closes_a_cell = first.str.contains(r'^([^"]|"")+"$') & pl.nth(len(header)).is_null()
    if broken := grid.filter(closes_a_cell)[LINE].head(1).to_list():
        raise InputError(
            f"{place}, line {broken[0]}: this is the rest of a cell. A tab-separated file cannot "
            "have line breaks in its cells. Save it as CSV."
        )
    quoted = pl.concat([each.filter(each.str.contains('"')) for each in grid.select(cells)])
    is_needed = quoted.str.contains(_QUOTED) & quoted.str.contains('.[",;].')
    if not (any(re.match(_QUOTED, name) for name in header) or is_needed.all()):
        return grid
    inner = cells.str.replace('^"(.*)"$', "$1").str.replace_all(r'["\\]"', '"')
    return grid.with_columns(tidied(inner))


def _misquoted_line(text: str, separator: str) -> int:
    plain = f'[^"\n{separator}]'
    cell = f'(?:"(?:[^"]|"")*+"|(?!")(?:{plain}|"{plain}*+")*+)'
    sound = re.match(f"(?:{cell}[\n{separator}])*+", text)
    return text.count("\n", 0, sound.end() if sound else 0) + 1


def _require_size(place: str, rows: int, columns: int, limits: Limits) -> None:
    if columns > limits.columns or rows * columns > limits.cells:
        raise OverLimit(
            f"{place} reaches to row {rows:,} and column {columns:,}, and the limit is "
            f"{limits.columns:,} columns and {limits.cells:,} cells. Delete any stray cell "
            "there, or save the table as Parquet."
        )


def _require_small_workbook(path: Path) -> None:
    """The reader makes room for every cell up to the last, and dies where it cannot."""
    with zipfile.ZipFile(path) as book:
        parts = [each for each in book.infolist() if each.filename.endswith(".xml")]
        if sum(each.file_size for each in parts) > MAX_WORKBOOK_BYTES:
            raise OverLimit(
                f"{path.name} is over the limit of {MAX_WORKBOOK_BYTES // 2**20} MiB for an "
                "unpacked workbook. Save it as CSV."
            )
        for part in (each for each in parts if "worksheets/" in each.filename):
            letters, rows = set(), 0
            for cell in _FILLED_CELL.finditer(book.read(part)):
                letters.add(cell[1])
                rows = max(rows, int(cell[2]))
            last = max(letters, key=lambda each: (len(each), each), default=b"")
            columns = sum((each - ord("@")) * 26**power for power, each in enumerate(last[::-1]))
            _require_size(path.name, rows, columns, WORKBOOK_LIMITS)
