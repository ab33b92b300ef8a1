"""Users' tables: corpora, metadata and tokens come in, results go out. See docs/sheets.md."""

import io
import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Self

import polars as pl
import polars.selectors as cs

from embstore.inputs import cells, grids
from embstore.inputs.headers import key, standing_for
from embstore.inputs.text import read_text
from embstore.schemas.errors import InputError, listing

SHEET_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet")
KEYS = ("token", "utterance", "recording", "audio", "speaker")
"""The columns that say what a row is about. They are text, whatever they look like."""


class NoRows(InputError):
    """A table is empty."""


@dataclass(frozen=True, eq=False)
class Sheet:
    """A table as its user wrote it."""

    place: str
    """How messages name it."""
    cells: pl.DataFrame
    """Under the user's own headers."""
    is_typed: bool = False
    """Whether the format tells numbers from text. If not, every cell is text."""
    decimal_comma: bool = False

    def __str__(self) -> str:
        return self.place

    def header(self, name: str) -> str | None:
        """The user's header for one of our names."""
        found = standing_for(name, self.cells.columns)
        if len(found) > 1 and not _agree(self.cells.select(found), as_groups=name == "speaker"):
            raise InputError(
                f"{self.place}: each of the columns {listing(found)} could be the {name}. "
                f'Call the right one "{name}", and no other.'
            )
        return found[0] if found else None

    def column(self, header: str, *, as_text: bool = False) -> pl.Series:
        column = self.cells[header]
        if column.dtype != pl.String:
            return _text_of(column) if as_text else column
        if as_text or (self.is_typed and not column.is_in(cells.MISSING).any()):
            return cells.as_text(column)
        return cells.typed(column, decimal_comma=self.decimal_comma)

    def table(
        self, names: Iterable[str] | None = None, as_text: Collection[str] = ()
    ) -> pl.DataFrame:
        """Typed, and with our `names` in place of the user's headers for them."""
        ours = {each: "text" for each in self.cells.columns if each.casefold() == "text"}
        ours |= {header: name for name in names or self._keys() if (header := self.header(name))}
        if len({ours.get(each, each) for each in self.cells.columns}) < self.cells.width:
            raise InputError(f"{self.place} has two columns of one name: {listing(ours, 30)}.")
        return pl.DataFrame(
            self.column(each, as_text=each in (*ours, *as_text)).alias(ours.get(each, each))
            for each in self.cells.columns
        )

    def require_filled(self, *names: str) -> None:
        """Refuse empty cells in those of these columns that the sheet has."""
        for header in filter(None, map(self.header, names)):
            require_filled(self.column(header, as_text=True).to_frame(), header, self.place)

    def refuse_corrections(self) -> None:
        """Only tokens take corrections, so in any other sheet such a column would be ignored."""
        corrections = {f"corrected{key(each)}" for each in self.cells.columns}
        for header in self.cells.columns:
            if key(header) in corrections and len(values := self.column(header).drop_nulls()):
                raise InputError(
                    f'{self.place}: "{header}" looks like a correction, with values such as '
                    f"{values[0]}, and only tokens take those. Put them in the column itself, or "
                    "rename it."
                )

    def with_cells(self, cells: pl.DataFrame) -> Self:
        return replace(self, cells=cells)

    def _keys(self) -> list[str]:
        """Beside a recording or an utterance, a column such as `file` is like any other."""
        headers = self.cells.columns
        is_placed = standing_for("recording", headers) or standing_for("utterance", headers)
        is_spelt = "audio" in map(key, headers)
        return [name for name in KEYS if name != "audio" or is_spelt or not is_placed]


def read_sheet(source: str | Path | Sheet, *, as_text: Collection[str] = ()) -> pl.DataFrame:
    """Read metadata: further columns for whole utterances, recordings or speakers."""
    sheet = open_sheet(source)
    sheet.refuse_corrections()
    table = sheet.table(as_text=as_text)
    starts, ends = (
        standing_for(name, table.select(cs.numeric()).columns) for name in ("start", "end")
    )
    # Our own two names are compared with the corpus's columns when the sheet is applied.
    if starts and ends and (starts[0], ends[0]) != ("start", "end"):
        raise InputError(
            f'{sheet.place}: "{starts[0]}" and "{ends[0]}" look like times, such as '
            f"{table[starts[0]].max()!s}, and metadata cuts no recording. Give the sheet as the "
            "corpus or as --tokens, or rename them."
        )
    sheet.require_filled(*[name for name in KEYS[1:] if name in table][:1])
    return table


def open_sheet(source: str | Path | Sheet) -> Sheet:
    if isinstance(source, Sheet):
        return source
    path = Path(source)
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path.name} is in a format that is not read. Save it as .xlsx or CSV.")
    if suffix == ".xlsx":
        return Sheet(path.name, _under_header(grids.workbook_grid(path), path.name))
    if suffix == ".item":  # ZeroSpeech's, whose cells stand between spaces.
        lines = ("\t".join(line.split()) for line in read_text(path).splitlines())
        return parse_sheet("\n".join(lines), path.name)
    if suffix not in (".parquet", ".jsonl"):
        return parse_sheet(read_text(path), path.name)
    table = read_parquet(path) if suffix == ".parquet" else _read_json_lines(path)
    return typed_sheet(table, path.name)


def typed_sheet(table: pl.DataFrame, place: str) -> Sheet:
    if table.is_empty():
        raise NoRows(f"{place} has no rows.")
    table = table.rename(dict(zip(table.columns, _column_names(table.columns, place), strict=True)))
    table = table.with_columns((cs.categorical() | cs.enum()).cast(pl.String))
    text = cells.tidied(cs.string())
    return Sheet(place, table.with_columns(text, cs.float().fill_nan(None)), is_typed=True)


def parse_sheet(text: str, place: str, limits: grids.Limits = grids.TEXT_LIMITS) -> Sheet:
    grid, separator = grids.delimited_grid(text, place, limits)
    return Sheet(place, _under_header(grid, place), decimal_comma=separator == ";")


def peek_headers(path: Path) -> list[str]:
    """Enough to tell what kind of table a file is, even one that is large or cannot be decoded."""
    try:
        if path.suffix.lower() == ".parquet":
            return list(pl.scan_parquet(path, glob=False).collect_schema())
        if path.suffix.lower() == ".xlsx":
            return grids.header_of(grids.workbook_grid(path))
        with path.open("rb") as file:
            top = file.read(2**16).decode("ascii", "ignore").replace("\0", "")
    except (OSError, pl.exceptions.PolarsError) as error:
        raise InputError(f"{path.name} cannot be read: {error}") from error
    return list(filter(None, grids.glance(top)[1]))


def read_parquet(path: Path) -> pl.DataFrame:
    """Exactly as it was written."""
    try:
        return pl.read_parquet(path, glob=False)
    except (OSError, pl.exceptions.PolarsError) as error:
        raise InputError(f"{path.name} cannot be read as Parquet: {error}") from error


def require_columns(table: pl.DataFrame, columns: Collection[str], place: str) -> None:
    if missing := [name for name in columns if name not in table.columns]:
        raise InputError(
            f"{place} has no column {listing(missing)}. It has {listing(table.columns, 30)}."
        )


def require_filled(table: pl.DataFrame, column: str, place: str) -> None:
    if rows := (table[column].is_null().arg_true() + 1).to_list():
        raise InputError(
            f'{place}: "{column}" is empty in data row {listing(rows)}, or has NA, which is a '
            "missing value. Fill it in."
        )


def require_unique(table: pl.DataFrame, column: str, place: str) -> None:
    if repeated := table[column].filter(table[column].is_duplicated()).unique().sort().to_list():
        raise InputError(
            f"{place} has the same {column} more than once: {listing(repeated)}. "
            f"Give each row its own {column} name."
        )


def flattened(table: pl.DataFrame) -> pl.DataFrame:
    """With JSON text for the values that a CSV cell cannot hold, such as lists."""
    return table.with_columns(
        map(_text_of, table.select(cs.nested() | cs.duration() | cs.binary()))
    )


def beside(ours: pl.DataFrame, theirs: pl.DataFrame) -> pl.DataFrame:
    """Both tables' columns. One of the user's that has a name of ours gets `own_` before it."""
    columns = {each.name: each for each in ours}
    for column in theirs:
        name = column.name
        while name in columns or (name != column.name and name in theirs):
            name = f"own_{name}"
        columns[name] = column
    return pl.DataFrame(columns)


def write_csv(table: pl.DataFrame, out: Path | IO[bytes], *, header: bool = True) -> None:
    """Write a CSV file in which no text can become a spreadsheet formula, or a missing value."""
    table = flattened(table)
    safe = table.with_columns(map(cells.escaped, table.select(cs.string())))
    safe.columns = cells.escaped(pl.Series(table.columns)).to_list()
    safe.write_csv(out, include_header=header)


def _agree(columns: pl.DataFrame, *, as_groups: bool) -> bool:
    """Whether it is no matter which of them is taken."""
    if as_groups:
        return all(each.n_unique() == columns.n_unique() for each in columns)
    return all(each.equals(columns[:, 0]) for each in columns)


def _text_of(column: pl.Series) -> pl.Series:
    if column.dtype.is_nested() or column.dtype in (pl.Duration, pl.Binary):
        values = column.to_list()
        texts = [v if v is None else json.dumps(v, ensure_ascii=False, default=str) for v in values]
        return pl.Series(column.name, texts, pl.String)
    text = column.cast(pl.String)
    # R and pandas make floats of whole numbers.
    return text.str.strip_suffix(".0") if column.dtype.is_float() else text


def _read_json_lines(path: Path) -> pl.DataFrame:
    try:
        lines = io.StringIO(f"\n{read_text(path, 'utf-8')}")
        return pl.read_ndjson(lines, infer_schema_length=None)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{path.name} is not a JSON object on each line: {error}") from error


def _under_header(grid: pl.DataFrame, place: str) -> pl.DataFrame:
    top = grids.top_rows(grid)
    if not top:
        raise NoRows(f"{place} has no rows.")
    position = grids.header_position(top)
    header, body = top[position], grid[position + 1 :]
    if header[-1] is None:  # The grid's spare columns.
        width = max(number for number, name in enumerate(header, 1) if name)
        beyond = pl.any_horizontal(cs.by_index(range(width + 1, grid.width)).is_not_null())
        for line, *row in body.filter(beyond).head(1).rows():
            count = max(number for number, cell in enumerate(row, 1) if cell)
            raise InputError(
                f"{place}, line {line}: {count} cells under {width} column names, the last being "
                f'"{row[count - 1][:80]}". Check its quotes and separators, and name every column '
                "(in R: row.names = FALSE)."
            )
    body = body.drop(grids.LINE)
    # Tables that were joined end to end repeat their header.
    repeats = (pl.nth(number).eq_missing(name) for number, name in enumerate(header) if name)
    body = body.filter(~pl.all_horizontal(repeats))
    if body.is_empty():
        raise NoRows(f"{place} has no rows.")
    body.columns = _column_names(cells.unescaped(pl.Series(header, dtype=pl.String)), place)
    return pl.DataFrame(
        each for name, each in zip(header, body, strict=True) if name or each.count()
    )


def _column_names(header: Iterable[str | None], place: str) -> list[str]:
    names = [(name or "").strip() or f"column_{number}" for number, name in enumerate(header, 1)]
    # polars would take these for patterns that select other columns.
    if odd := [name for name in names if name == "*" or (name[0], name[-1]) == ("^", "$")]:
        raise InputError(f"{place}: a column cannot be called {listing(odd)}. Rename it.")
    if len(set(names)) < len(names):
        twice = sorted({name for name in names if names.count(name) > 1})
        raise InputError(f"{place} has two columns of one name: {listing(twice)}. Rename one.")
    return names
