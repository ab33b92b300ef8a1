"""Which columns of a sheet are times, and what they say in seconds."""

import re

import polars as pl

from embstore.inputs.cells import seconds, with_decimal_points
from embstore.inputs.headers import key, meaning, words
from embstore.inputs.sheets import Sheet
from embstore.schemas.errors import InputError, listing

_UNIT = re.compile(
    r"(?i)(.+?)[\W_]*(?:in[\W_])?(?:(?<=[\W_])|(?-i:(?=[A-Z])))"
    r"(?:(?P<milli>ms|msecs?|milliseconds)|s|secs?|seconds|ss\.msec|hh:mm:ss\.ms)[\W_]*"
)
_PART = re.compile(r"(?i)(.+?)[\W_]*(start|begin|end)")
_ALSO_LABELS = ("onset", "offset", "stop")
_TIME_WORD = re.compile(
    r"(start|begin|end|onset|offset)(s|ms|sec|time|sample|frame)?\d*|beg|stop|[tx](min|max|mid)"
    r"|time(s|stamps?)?|tstart|tend|midpoint"
)
_TIME_HEADERS = ("from", "to", "t", "t0", "t1", "t2", "st", "et")


def with_span(sheet: Sheet, *, is_placed: bool = False) -> Sheet:
    """With `start` and `end` in seconds, whatever the sheet calls them.

    Unless it has both or `is_placed` by other columns, no column that looks like a time is left.
    """
    headers = {name: _header(sheet, name) for name in ("start", "end")}
    if is_placed and not all(headers.values()):
        return sheet
    if headers["end"] and key(headers["end"]) == "offset" and not headers["start"]:
        headers = {"start": None, "end": None}  # In some manifests, that is the start.
    times = {name: _seconds(sheet, header) for name, header in headers.items() if header}
    if "start" in times and "end" not in times and (duration := _header(sheet, "duration")):
        times["end"] = (times["start"] + _seconds(sheet, duration)).round(9)
    rest = sheet.with_cells(sheet.cells.drop(filter(None, headers.values())))
    if len(times) < 2:
        _refuse_unused(rest)
    columns = [times[name].alias(name) for name in times]
    return sheet.with_cells(pl.DataFrame([*rest.cells, *columns]))


def with_parts(sheet: Sheet) -> Sheet:
    """With each pair like "Vowel start" and "Vowel end" as Vowel_start and Vowel_end."""
    starts: dict[str, str] = {}
    ends: dict[str, str] = {}
    for header in sheet.cells.columns:
        if match := _PART.fullmatch(_without_unit(header)):
            edges = ends if match[2].lower() == "end" else starts
            edges[match[1]] = header
    cells = sheet.cells
    ends = {key(part): header for part, header in ends.items()} | ends
    for part, start in starts.items():
        if end := ends.get(part) or ends.get(key(part)):
            names = {start: f"{part}_start", end: f"{part}_end"}
            if all(old == new or new not in cells for old, new in names.items()) and end in cells:
                cells = cells.with_columns(_seconds(sheet, each) for each in names).rename(names)
    return sheet.with_cells(cells)


def time_headers(sheet: Sheet, name: str) -> list[str]:
    """The headers that stand for start, end or duration."""
    found = [each for each in sheet.cells.columns if meaning(_without_unit(each)) == name]
    plain = [each for each in found if key(_without_unit(each)) not in _ALSO_LABELS]
    return plain or [each for each in found if _has_times(sheet, each)]


def _header(sheet: Sheet, name: str) -> str | None:
    first, *others = time_headers(sheet, name) or [""]
    for other in others:
        one, two = _seconds(sheet, first), _seconds(sheet, other)
        if (differ := ((one - two).abs() > 0.001).fill_null(one.ne_missing(two))).any():
            row = differ.arg_true()[0]
            raise InputError(
                f'{sheet.place}: "{first}" and "{other}" both look like the {name}, and in data '
                f"row {row + 1} they are {one[row]} and {two[row]} s. Rename the one that is not."
            )
    return name if name in others else first or None


def _refuse_unused(sheet: Sheet) -> None:
    for header in sheet.cells.columns:
        is_named = key(_without_unit(header)) in _TIME_HEADERS or any(
            map(_TIME_WORD.fullmatch, words(header))
        )
        if is_named and _has_times(sheet, header):
            raise InputError(
                f'{sheet.place}: "{header}" looks like a time, with values such as '
                f"{listing(sheet.column(header).drop_nulls().head(2))}, and would not be used. "
                "Call the bounds of a row start and end. If this is neither, rename it."
            )


def _has_times(sheet: Sheet, header: str) -> bool:
    column = sheet.column(header)
    if column.dtype == pl.String:
        return bool(column.str.contains(r"^(1899-12-31 )?-?[.,]?\d[\d.,:]* ?(m?s)?$").any())
    is_time = column.dtype.is_numeric() or column.dtype in (pl.Duration, pl.Time)
    return is_time and column.count() > 0


def _without_unit(header: str) -> str:
    match = _UNIT.fullmatch(header)
    return match[1] if match else header


def _seconds(sheet: Sheet, header: str) -> pl.Series:
    column = sheet.column(header)
    if column.dtype == pl.String:
        column = with_decimal_points(column, decimal_comma=sheet.decimal_comma)
    unit, times = _UNIT.fullmatch(header), seconds(column, sheet.place)
    return (times / 1000).round(9) if unit and unit["milli"] else times
