"""Checking tokens by ear: a sheet to fill in, and its corrections laid over the finder's labels."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from embstore.inputs.sheets import read_sheet, require_columns, require_filled, require_unique
from embstore.probes.finders.found import Found
from embstore.schemas.errors import InputError, counted, listing
from embstore.schemas.tables import among

PREFIX = "corrected_"
EXCLUDE = "exclude"

_USUAL_LABELS = ("reduced", "phone", "word")
_TRUTH = dict.fromkeys("true yes y x 1".split(), True) | dict.fromkeys(
    "false no n 0".split(), False
)


def checking_sheet(tokens: pl.DataFrame, labels: Sequence[str]) -> pl.DataFrame:
    """The tokens, with empty columns for a listener."""
    labels = list(dict.fromkeys(labels)) or [name for name in _USUAL_LABELS if name in tokens][:1]
    require_columns(tokens, labels, "The token table")
    blanks = [*(PREFIX + label for label in labels), EXCLUDE]
    front = ["token", "recording", *labels, *blanks]
    sheet = tokens.with_columns(pl.lit(None, pl.String).alias(name) for name in blanks)
    return sheet.select(*front, pl.exclude(front))


def correct(found: Found, path: Path) -> Found:
    sheet, tokens = _read_corrections(path, found.tokens["token"]), found.tokens
    rows = tokens.select("token").join(sheet, on="token", how="left", maintain_order="left")
    notes = []
    for name in (name for name in sheet.columns if name.startswith(PREFIX)):
        column = name.removeprefix(PREFIX)
        require_columns(tokens, [column], f'{path.name} has "{name}", but the token table')
        heard = _typed_as(rows[name], tokens[column].dtype, path)
        changed = (heard.is_not_null() & heard.ne_missing(tokens[column])).sum()
        tokens = tokens.with_columns(pl.coalesce(heard, column).alias(column))
        checked = counted(heard.count(), "token")
        notes.append(f"{path.name} gave {column} for {checked}, and changed {changed:,}.")
    found = replace(found, tokens=tokens, caveat=" ".join([found.caveat, *notes]).strip())
    if EXCLUDE not in sheet.columns:
        return found
    excluded = _typed_as(rows[EXCLUDE], pl.Boolean(), path).fill_null(False)
    return found.narrowed(tokens.filter(~excluded), f"excluded in {path.name}")


def _read_corrections(path: Path, known: pl.Series) -> pl.DataFrame:
    sheet = read_sheet(path)
    require_columns(sheet, ["token"], path.name)
    columns = [name for name in sheet.columns if name.startswith(PREFIX) or name == EXCLUDE]
    if not columns:
        raise InputError(
            f"{path.name} corrects nothing: it has no column {EXCLUDE}, nor one named like "
            f"{PREFIX}reduced. Make such a sheet with: embstore tokens ccr --out FILE"
        )
    require_filled(sheet, "token", path.name)
    require_unique(sheet, "token", path.name)
    # write_csv puts a quote before an id that a spreadsheet would take for a formula.
    plain = pl.when(among("token", known)).then("token")
    sheet = sheet.select(plain.otherwise(pl.col("token").str.strip_prefix("'")), *columns)
    sheet = sheet.filter(pl.any_horizontal(pl.col(columns).is_not_null()))
    if unknown := sheet.filter(~among("token", known))["token"].to_list():
        raise InputError(
            f"{path.name} corrects {counted(len(unknown), 'token')} that the finder does not give: "
            f"{listing(unknown)}. An id holds the token's time, so a new alignment changes it."
        )
    return sheet


def _typed_as(cells: pl.Series, dtype: pl.DataType, path: Path) -> pl.Series:
    text = cells.cast(pl.String)
    if dtype == pl.Boolean:
        typed = text.str.to_lowercase().replace_strict(_TRUTH, default=None, return_dtype=dtype)
    else:
        typed = text.cast(dtype, strict=False)
    if wrong := text.filter(typed.is_null()).drop_nulls().unique().sort().to_list():
        expected = "true or false" if dtype == pl.Boolean else "a number like the column's own"
        raise InputError(
            f'{path.name}: "{cells.name}" has {listing(wrong)}. Write {expected}, or nothing.'
        )
    return typed
