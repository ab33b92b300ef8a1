"""What a cell's text stands for, and how to write text so that it stands for itself."""

import polars as pl

from embstore.schemas.errors import InputError

MISSING = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "--undefined--")

_MISSING_NUMBER = ("nan", "NULL")  # Among text, these are words.
# No leading zeros and no more digits than a float holds: those are identifiers.
_NUMBER = r"(?-u)^[-+]?((0|[1-9]\d{0,14})(\.\d*)?|\.\d+)([eE][-+]?\d{1,3})?$"
_CODE = r"^\d+(\.(0|[1-9]\d*))?$"
_MAYBE_THOUSANDS = r"^[-+]?[1-9]\d{0,2}[,.]\d{3}$"
# A number in which thousands may be marked, given those marks and the decimal one.
_GROUPED = r"^[-+]?(\d*|[1-9]\d?\d?([{}]\d\d\d)+)([{}]\d*)?([eE][-+]?\d+)?$"
# Excel's times of day come with the date that it counts from.
_CLOCK = r"^(?:1899-12-31 )?(?:(\d+):)?(\d+):([0-5]\d(?:[.,]\d+)?)$"
# Text that a spreadsheet would run, or that would be read as missing, under any quotes before it.
_MISTAKABLE = rf"('*(?:[=+\-@\t\r]|(?:{'|'.join(MISSING)})$))"


def tidied(cells: pl.Expr) -> pl.Expr:
    """Without the differences that nobody can see."""
    visible = cells.str.normalize("NFC").str.replace_all("[\u00a0\u202f]", " ")
    return visible.str.strip_chars(" \t\r\n\u200b\u3000\ufeff").replace("", None)


def escaped(cells: pl.Series) -> pl.Series:
    return cells.str.replace(f"^{_MISTAKABLE}", "'$1")


def unescaped(cells: pl.Series) -> pl.Series:
    return cells.str.replace(f"^'{_MISTAKABLE}", "$1")


def as_text(cells: pl.Series) -> pl.Series:
    return unescaped(cells.replace(MISSING, None))


def typed(column: pl.Series, *, decimal_comma: bool) -> pl.Series:
    """Numbers or truth values where every cell is one, else text."""
    cells = column.replace((*MISSING, *_MISSING_NUMBER), None)
    if cells.is_null().all():
        return as_text(column)
    if (lower := cells.str.to_lowercase()).is_in(["true", "false"]).all():
        return lower == "true"
    numerals = with_decimal_points(cells, decimal_comma=decimal_comma)
    if not numerals.str.contains(_NUMBER).all() or _are_codes(cells):
        return as_text(column)
    return numerals.cast(pl.Float64 if numerals.str.contains("[.eE]").any() else pl.Int64)


def with_decimal_points(cells: pl.Series, *, decimal_comma: bool) -> pl.Series:
    """1,234 is a decimal where the sheet or a cell like 1,5 says so. Otherwise it is unclear."""
    commas = cells.filter(cells.str.contains(",", literal=True))
    points = cells.filter(cells.str.contains(".", literal=True))
    if commas.is_empty():
        return cells
    if cells.str.contains(_GROUPED.format(",", ".")).all() and _shows_decimals(points):
        return cells.str.replace_all(",", "", literal=True)
    is_decimal = _shows_decimals(commas) or (decimal_comma and points.is_empty())
    if is_decimal and cells.str.contains(_GROUPED.format(". ", ",")).all():
        return cells.str.replace_all("[. ]", "").str.replace(",", ".", literal=True)
    return cells


def seconds(column: pl.Series, place: str) -> pl.Series:
    """A column of times as floats, in which empty cells stay empty."""
    times = _parsed(column)
    wrong = column.is_not_null() & ~(times.abs() < 1e9).fill_null(False)
    if wrong.any():
        row = wrong.arg_true()[0]
        raise InputError(
            f'{place}: "{column.name}" is "{str(column[row])[:80]}" in data row {row + 1}. '
            "Give times in seconds, such as 62.34, or as 1:02.34."
        )
    return times


def _parsed(column: pl.Series) -> pl.Series:
    if column.dtype == pl.Duration:
        return column.dt.total_microseconds() / 1e6
    if column.dtype.is_numeric() or column.dtype == pl.Null:
        return column.cast(pl.Float64)
    if column.dtype not in (pl.String, pl.Time):
        return pl.Series(column.name, [None] * len(column), pl.Float64)
    text = column.dt.to_string("%T%.f") if column.dtype == pl.Time else column
    hours, minutes, rest = (
        text.str.extract(_CLOCK, group).str.replace(",", ".").cast(pl.Float64, strict=False)
        for group in (1, 2, 3)
    )
    clock = (3600 * hours.fill_null(0) + 60 * minutes + rest).round(9)
    return text.cast(pl.Float64, strict=False).fill_null(clock)


def _shows_decimals(cells: pl.Series) -> bool:
    return not cells.str.contains(_MAYBE_THOUSANDS).all()


def _are_codes(cells: pl.Series) -> bool:
    """Whether two cells would become one number, as 1.1 and 1.10 would. 2 and 2.0 are one."""
    if not cells.str.contains(_CODE).all():
        return False
    dotted = cells.filter(cells.str.contains(r"\.[1-9]")).unique()
    return dotted.str.strip_chars_end("0").n_unique() < len(dotted)
