"""A sheet of further columns, by utterance, recording or speaker."""

import polars as pl

from embstore.inputs.names import as_known
from embstore.inputs.sheets import require_filled
from embstore.schemas.errors import InputError, counted, listing

PLACE = "The metadata"
CORAAL_KEYS = {"CORAAL.File": "recording", "CORAAL.Spkr": "speaker"}

_FILE = r"[^/\\]*$"


def with_metadata(
    utterances: pl.DataFrame, sheet: pl.DataFrame, *, must_match: bool = True
) -> tuple[pl.DataFrame, list[str]]:
    """The utterances with the sheet's columns, and notes on rows that are missing or unused."""
    sheet, key = keyed(sheet)
    # A recording has a row for each of its speakers.
    keys = [key, "speaker"] if key != "speaker" and "speaker" in sheet else [key]
    sheet = each_row_once(sheet, keys)
    row_name = pl.concat_str(keys[::-1], separator=" in ")  # Such as "Ann in talk".
    unused = sheet.join(utterances, on=keys, how="anti").select(row_name).to_series().sort()
    if must_match and len(unused) == sheet.height:
        present = utterances.select(row_name).to_series().unique(maintain_order=True)
        raise InputError(
            f"{PLACE} matches nothing. It has rows for {keys[-1]} {listing(unused, 3)}, and the "
            f"corpus has {listing(present, 3)}."
        )
    lacking = utterances.join(sheet, on=keys, how="anti")
    uncovered = lacking.select(row_name).to_series().unique().sort()
    notes = [
        f"{PLACE} {state} {counted(len(names), keys[-1])}: {listing(names)}."
        for state, names in (("has no row for", uncovered), ("has unmatched rows for", unused))
        if len(names)
    ]
    matched = utterances.select(keys).join(sheet, on=keys, how="left", maintain_order="left")
    taken = [each for each in matched if each.name in utterances]
    if differing := [each.name for each in taken if not each.equals(utterances[each.name])]:
        raise InputError(
            f"{PLACE} repeats the corpus's column {listing(differing)} with other values. "
            "Rename it."
        )
    return utterances.with_columns(matched), notes


def each_row_once(sheet: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    sheet = sheet.unique(maintain_order=True)
    if len(twice := sheet.filter(sheet.select(keys).is_duplicated())[keys[0]].unique().sort()):
        raise InputError(
            f"{PLACE} has rows that disagree for {keys[0]} {listing(twice)}. Keep one."
        )
    return sheet


def as_stored(sheet: pl.DataFrame, utterances: pl.DataFrame) -> pl.DataFrame:
    """The sheet with one column to match on, in the corpus's own names, and each row once."""
    sheet = _with_our_keys(sheet)
    if "audio" in sheet and "recording" not in sheet and "utterance" not in sheet:
        require_filled(sheet, "audio", PLACE)
        names = as_known(sheet["audio"], utterances["recording"])
        is_known = names.is_in(utterances["recording"].implode())
        sheet = sheet.with_columns(recording=names.zip_with(is_known, names.str.extract(_FILE, 0)))
    sheet, key = keyed(sheet.drop("audio", strict=False))  # A store must hold no paths.
    sheet = sheet.with_columns(as_known(sheet[key], utterances[key]))
    return sheet.unique(maintain_order=True)


def keyed(sheet: pl.DataFrame) -> tuple[pl.DataFrame, str]:
    """The sheet, and the column to match on."""
    sheet = _with_our_keys(sheet)
    key = next((name for name in ("utterance", "recording", "speaker") if name in sheet), None)
    if key is None:
        raise InputError(
            f"{PLACE} needs a column utterance, recording, audio or speaker to match on. "
            f"It has {listing(sheet.columns, 30)}."
        )
    require_filled(sheet, key, PLACE)
    return (sheet.drop("recording", strict=False) if key == "utterance" else sheet), key


def _with_our_keys(sheet: pl.DataFrame) -> pl.DataFrame:
    has_ours = "recording" in sheet or "speaker" in sheet
    return sheet if has_ours else sheet.rename(CORAAL_KEYS, strict=False)
