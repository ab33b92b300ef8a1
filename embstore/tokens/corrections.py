"""Checking tokens by ear: a sheet to fill in, and its corrections laid over the finder's labels."""

import re
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches

import polars as pl

from embstore.inputs.cells import seconds
from embstore.inputs.headers import key, words
from embstore.inputs.sheets import Sheet, require_columns, require_unique
from embstore.inputs.tokens import ROUNDING_SECONDS, time_columns
from embstore.schemas.errors import InputError, counted, listing
from embstore.schemas.tables import among
from embstore.tokens.found import Found

PREFIX = "corrected_"
EXCLUDE = "exclude"
EXCLUDES = (EXCLUDE, "excluded")
USUAL_LABELS = ("reduced", "phone", "word")
CODED_FILE = "coded.csv"
CODED_BY, CODER, MODEL = "coded_by", "coder", "model"
"""In a coding, the column after the label, and its values for a person and for the model."""

_TRUTH = dict.fromkeys("true t yes y x 1 1.0".split(), True) | dict.fromkeys(
    "false f no n 0 0.0".split(), False
)
_MARK = re.compile(r"correct(ed|ions?)?|corr|exclu\w*")


def labels_or_usual(tokens: pl.DataFrame, labels: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(labels)) or [name for name in USUAL_LABELS if name in tokens][:1]


def checking_sheet(tokens: pl.DataFrame, labels: Sequence[str]) -> pl.DataFrame:
    """The tokens, with empty columns for a listener."""
    labels = labels_or_usual(tokens, labels)
    require_columns(tokens, labels, "The token table")
    blanks = [*(PREFIX + label for label in labels), EXCLUDE]
    front = ["token", "recording", *labels, *blanks]
    sheet = tokens.with_columns(pl.lit(None, pl.String).alias(name) for name in blanks)
    return sheet.select(*front, pl.exclude(front))


def correct(found: Found, sheet: Sheet) -> Found:
    """Lay a sheet of corrections over the tokens that it names."""
    header = sheet.header("token") or "token"
    require_columns(sheet.cells, [header], sheet.place)
    if label := _coded_label(sheet):
        return _with_coding(found, sheet, label)
    targets = _targets(sheet, found.tokens.columns, own=False)
    if not targets:
        raise InputError(
            f"{sheet.place} corrects nothing: it has no column {EXCLUDE}, nor one named like "
            f"{PREFIX}reduced. Make such a sheet with: embstore tokens ccr --out FILE"
        )
    sheet.require_filled("token")
    ids = sheet.column(header, as_text=True).alias("token")
    require_unique(ids.to_frame(), "token", sheet.place)
    heard = pl.DataFrame([ids, *_corrections(sheet, targets, found.tokens)])
    filled = heard.filter(pl.any_horizontal(pl.exclude("token").is_not_null()))
    if unknown := filled.filter(~among("token", found.tokens["token"]))["token"].to_list():
        raise InputError(
            f"{sheet.place} corrects {counted(len(unknown), 'token')} that the finder does not "
            f"give: {listing(unknown)}. An id holds the token's time, so a new alignment changes "
            "it."
        )
    _refuse_overwritten(sheet, heard, found.tokens)
    rows = found.tokens.select("token").join(heard, on="token", how="left", maintain_order="left")
    return _corrected(found, rows.drop("token"), sheet.place)


def self_corrected(found: Found, sheet: Sheet) -> Found:
    """Apply the corrections that stand beside the tokens, which are the sheet's rows."""
    targets = _targets(sheet, found.tokens.columns, own=True)
    if label := _coded_label(sheet):
        found = replace(found, coded=label, caveat=_coding_caveat(found.tokens, label, sheet))
    return _corrected(found, pl.DataFrame(_corrections(sheet, targets, found.tokens)), sheet.place)


def exclusions(sheet: Sheet) -> pl.Series:
    """Whether the listener threw out each row."""
    if header := next((each for each in sheet.cells.columns if key(each) in EXCLUDES), None):
        return _typed_as(sheet, header, pl.Boolean()).fill_null(False)
    return pl.repeat(False, sheet.cells.height, eager=True)


def _coded_label(sheet: Sheet) -> str | None:
    """The label of a coding, in which a model gave some of the codes."""
    headers = sheet.cells.columns
    if CODED_BY in headers[1:] and MODEL in sheet.column(CODED_BY, as_text=True):
        return headers[headers.index(CODED_BY) - 1]
    return None


def _with_coding(found: Found, sheet: Sheet, label: str) -> Found:
    """Take a coding's labels. Tokens that it lacks go, so that none keeps the aligner's."""
    dtype = found.tokens.schema.get(label)
    coding = pl.DataFrame(
        [
            sheet.column(sheet.header("token") or "token", as_text=True).alias("token"),
            _typed_as(sheet, label, dtype) if dtype else sheet.column(label),
            sheet.column(CODED_BY, as_text=True),
        ]
    )
    require_unique(coding, "token", sheet.place)
    tokens = found.tokens.drop(label, CODED_BY, strict=False)
    tokens = tokens.join(coding, on="token", maintain_order="left")
    if tokens.is_empty():
        raise InputError(f"{sheet.place} is a coding of other tokens than the finder gives.")
    earlier = "" if dtype else found.caveat  # It is about the label that the coding replaces.
    caveat = f"{earlier} {_coding_caveat(tokens, label, sheet)}".strip()
    return replace(found.narrowed(tokens, f"not in {sheet.place}"), coded=label, caveat=caveat)


def _coding_caveat(tokens: pl.DataFrame, label: str, sheet: Sheet) -> str:
    return (
        f'"{label}" is model-labelled for {(tokens[CODED_BY] != CODER).sum():,} of '
        f"{counted(tokens.height, 'token')}, in {sheet.place}. Probing the features that made "
        "those labels would be circular, so whatever depends on them is scored on a person's "
        "codes only. A probe for that label learns from those codes alone too, since the model's "
        "labels would pass the test tokens' codes on to it."
    )


def _corrected(found: Found, heard: pl.DataFrame, place: str) -> Found:
    tokens, notes = found.tokens, []
    for column in (each for each in heard.drop(EXCLUDE, strict=False) if each.count()):
        changed = (column.is_not_null() & column.ne_missing(tokens[column.name])).sum()
        tokens = tokens.with_columns(pl.coalesce(column, column.name))
        checked = counted(column.count(), "token")
        notes.append(f"{place} gave {column.name} for {checked}, and changed {changed:,}.")
    found = replace(found, tokens=tokens, caveat=" ".join([found.caveat, *notes]).strip())
    if EXCLUDE not in heard:
        return found
    return found.narrowed(tokens.filter(~heard[EXCLUDE].fill_null(False)), f"excluded in {place}")


def _targets(sheet: Sheet, columns: list[str], *, own: bool) -> dict[str, str]:
    """For each column that is corrected, and for `EXCLUDE`, the header of its corrections."""
    by_key = {key(name): name for name in columns}
    targets: dict[str, str] = {}
    for header in sheet.cells.columns:
        rest = key(header).removeprefix(key(PREFIX))
        target = None
        if key(header) in EXCLUDES:
            target = EXCLUDE
        elif rest != key(header) and rest != "token":
            exact = header.removeprefix(PREFIX)
            target = exact if exact != header and exact in columns else by_key.get(rest)
        if target and target not in targets:
            targets[target] = header
            continue
        is_new = own or header not in columns
        is_suspect = target or (is_new and _looks_corrected(header, by_key, own))
        if is_suspect and len(values := sheet.column(header, as_text=True).drop_nulls()):
            raise InputError(
                f'{sheet.place}: "{header}" looks like a correction, with values such as '
                f"{values[0]}, and would not be used. Call it {EXCLUDE}, or {PREFIX} and one of "
                f"{listing(columns, 30)}. If it is no correction, rename it."
            )
    return targets


def _looks_corrected(header: str, columns: dict[str, str], own: bool) -> bool:
    """In one's own sheet, `correct` or `correct_answer` may well be a label."""
    for word in words(header):
        if get_close_matches(word, ["corrected", "correction", "excluded"], 1, 0.88):
            return not word.startswith(("in", "un"))
        if _MARK.fullmatch(word) and (not own or key(header).replace(word, "", 1) in columns):
            return True
    return key(header).startswith("corrected")


def _corrections(sheet: Sheet, targets: dict[str, str], tokens: pl.DataFrame) -> list[pl.Series]:
    times = time_columns(tokens)
    dtypes = {**tokens.schema, EXCLUDE: pl.Boolean()}
    return [
        seconds(sheet.column(header), sheet.place).alias(name)
        if name in times
        else _typed_as(sheet, header, dtypes[name]).alias(name)
        for name, header in targets.items()
    ]


def _refuse_overwritten(sheet: Sheet, heard: pl.DataFrame, tokens: pl.DataFrame) -> None:
    """A label or a time that was changed where it stands would be lost."""
    for name in dict.fromkeys([*heard.columns[1:], *time_columns(tokens)]):
        if name == EXCLUDE or name not in sheet.cells or name not in tokens:
            continue
        (written,) = _corrections(sheet, {name: name}, tokens)
        rows = heard.select("token", heard=name if name in heard else None, written=written)
        rows = rows.join(tokens.select("token", found=name), on="token", maintain_order="left")
        if written.dtype.is_numeric():  # Spreadsheets round numbers, and make the word true TRUE.
            differs = (pl.col("written") - pl.col("found")).abs() > ROUNDING_SECONDS * 1.01
        else:
            rows = rows.with_columns(pl.col("written", "found").cast(pl.String).str.to_lowercase())
            differs = pl.col("written") != pl.col("found")
        if len(lost := rows.filter(pl.col("heard").is_null(), differs)["token"]):
            raise InputError(
                f'{sheet.place}: "{name}" is not what the finder gives for '
                f"{counted(len(lost), 'token')}: {listing(lost)}. Write a correction under "
                f"{PREFIX}{name}, or delete the column {name}."
            )


def _typed_as(sheet: Sheet, header: str, dtype: pl.DataType) -> pl.Series:
    text = sheet.column(header, as_text=True)
    if dtype == pl.Boolean:
        typed = text.str.to_lowercase().replace_strict(_TRUTH, default=None, return_dtype=dtype)
    elif dtype.is_numeric():
        typed = sheet.column(header).cast(pl.Float64, strict=False)
        whole = typed.cast(dtype, strict=False)
        typed = whole if whole.eq_missing(typed).all() else typed
    else:
        typed = text.cast(dtype, strict=False)
    if wrong := text.filter(typed.is_null()).drop_nulls().unique().sort().to_list():
        expected = "true or false" if dtype == pl.Boolean else "a number"
        raise InputError(
            f'{sheet.place}: "{header}" has {listing(wrong)}. Write {expected}, or nothing.'
        )
    return typed
