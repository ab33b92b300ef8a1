"""A sheet of codes: what a person heard, and how each token came to be coded."""

import re
from collections.abc import Sequence

import polars as pl

from embstore.inputs.headers import key
from embstore.inputs.sheets import Sheet, require_columns, require_unique
from embstore.inputs.tokens import complete_tokens, parts, token_table
from embstore.schemas.errors import InputError, counted, listing
from embstore.schemas.tables import among
from embstore.tokens import corrections
from embstore.tokens.corrections import CODED_BY, MODEL
from embstore.tokens.finders import default_window, finders

DRAWN, RANDOM, SUGGESTED = "drawn", "random", "suggested"
UNSURE = "unsure"

IS_CODED = pl.col("code").is_not_null()
IS_RANDOM = pl.col(DRAWN).eq_missing(RANDOM)

_DOUBTS = (UNSURE, "not sure", "uncertain", "unclear", "skip", "skipped")
_NO_CODES = {"code": pl.String, UNSURE: pl.Boolean, "excluded": pl.Boolean, DRAWN: pl.String}


def no_codes(tokens: pl.DataFrame) -> pl.DataFrame:
    """A table of codes has a row for each token. Only a person's sure `code` is not null."""
    codes = pl.DataFrame(schema=_NO_CODES).clear(tokens.height)
    return codes.with_columns(pl.col(pl.Boolean).fill_null(False))


def coding_sheet(tokens: pl.DataFrame, labels: Sequence[str], drawn: pl.Series) -> pl.DataFrame:
    """The tokens with empty labels, so that nothing sways the listener."""
    if taken := {*labels} & {"token", "utterance", "recording", "speaker", DRAWN}:
        raise InputError(f"A label cannot be called {listing(taken)}. Choose another --label.")
    blanks = (pl.lit(None, pl.String).alias(name) for name in labels)
    front = ["token", "recording", *labels, DRAWN]
    # Beside `drawn`, the aligner's verdict would pass for a person's.
    tokens = tokens.drop("reduced", strict=False) if "CC" in parts(tokens) else tokens
    return tokens.with_columns(*blanks, drawn.alias(DRAWN)).select(*front, pl.exclude(front))


def code_header(sheet: Sheet, label: str) -> str:
    """Beside a column of corrections, the label's own column is the aligner's."""
    headers = {key(each): each for each in sheet.cells.columns}
    header = headers.get(key(corrections.PREFIX + label), label)
    header = header if header in sheet.cells else headers.get(key(label), label)
    require_columns(sheet.cells, [header], sheet.place)
    return header


def other_coders(sheet: Sheet, label: str) -> list[str]:
    """Such as variant_2 or variant_coder_b."""
    named = re.compile(rf"{re.escape(label)}[_. ]?(\d|coder.*)", re.IGNORECASE)
    return [each for each in sheet.cells.columns if named.fullmatch(each)]


def read_codes(
    sheet: Sheet, tokens: pl.DataFrame, label: str, utterances: pl.DataFrame
) -> pl.DataFrame:
    """As `no_codes`, filled in. Every token that the sheet codes must be among `tokens`."""
    header = code_header(sheet, label)
    text, excluded = sheet.column(header, as_text=True), corrections.exclusions(sheet)
    _refuse_aligners(sheet, header)
    unsure = text.str.to_lowercase().is_in(_DOUBTS).fill_null(False)
    if UNSURE in sheet.cells and CODED_BY in sheet.cells:
        unsure |= sheet.column(UNSURE, as_text=True).str.to_lowercase().eq_missing("true")
    is_code = ~(text.str.to_lowercase().is_in(_DOUBTS) | excluded | _is_models(sheet, header))
    if len(queried := text.filter(is_code & text.str.contains(r"^\?|\?$"))):
        raise InputError(
            f'{sheet.place}: "{header}" has {listing(queried.unique().sort())} for '
            f"{counted(len(queried), 'token')}, which could be a doubt or a glottal stop. "
            f'Write "{UNSURE}" for a doubt, and give a class a name without a question mark.'
        )
    sure = sheet.with_cells(sheet.cells.select(pl.when(is_code).then(header)))
    code = sure.column(header)
    rows = pl.DataFrame(
        {
            "token": _ids(sheet, utterances),
            "code": code,
            UNSURE: unsure & code.is_null(),
            "excluded": excluded,
            DRAWN: _drawn(sheet),
        }
    ).filter(IS_CODED | UNSURE | pl.col("excluded") | pl.col(DRAWN).is_not_null())
    # A token may have been offered twice, and coded once.
    rows = rows.filter(IS_CODED | ~IS_CODED.any().over("token"))
    rows = rows.unique(["token", "code"], keep="first", maintain_order=True)
    require_unique(rows, "token", sheet.place)
    if len(unknown := rows.filter(IS_CODED, ~among("token", tokens["token"]))["token"]):
        raise InputError(
            f"{sheet.place} codes {counted(len(unknown), 'token')} that --tokens does not give: "
            f"{listing(unknown)}. Give the --find options that the sheet was drawn with. An id "
            "holds the token's time, so a new alignment changes it."
        )
    codes = tokens.select("token").join(rows, on="token", how="left", maintain_order="left")
    return codes.drop("token").with_columns(pl.col(UNSURE, "excluded").fill_null(False))


def _ids(sheet: Sheet, utterances: pl.DataFrame) -> pl.Series:
    if header := sheet.header("token"):
        sheet.require_filled("token")
        return sheet.column(header, as_text=True)
    return complete_tokens(token_table(sheet), utterances, is_sheet=True)["token"]


def _drawn(sheet: Sheet) -> pl.Series:
    header = next((each for each in sheet.cells.columns if key(each) == DRAWN), None)
    if header is None:
        return pl.repeat(None, sheet.cells.height, dtype=pl.String, eager=True)
    drawn = sheet.column(header, as_text=True).str.to_lowercase()
    if wrong := sorted(set(drawn.drop_nulls()) - {RANDOM, SUGGESTED}):
        raise InputError(
            f'{sheet.place}: "{header}" has {listing(wrong)}. Write {RANDOM} for a token that was '
            f"drawn at random from all tokens, {SUGGESTED}, or nothing."
        )
    return drawn


def _is_models(sheet: Sheet, header: str) -> pl.Series:
    """In a coded.csv. A label that was changed where it stands would be lost."""
    if CODED_BY not in sheet.cells or header.startswith(corrections.PREFIX):
        return pl.repeat(False, sheet.cells.height, eager=True)
    is_models = sheet.column(CODED_BY, as_text=True).str.to_lowercase().eq_missing(MODEL)
    labels = sheet.column(header, as_text=True).str.to_lowercase()
    changed = is_models & False
    others = {
        name[2:].lower(): (sheet.column(name) - sheet.column("probability")).abs() > 0.011
        for name in sheet.cells.columns
        if name.startswith("p_") and "probability" in sheet.cells
        if sheet.column(name).dtype.is_numeric()
    }
    is_clear = sum(each.cast(pl.Int64) for each in others.values()) == len(others) - 1
    for name, is_other in others.items():
        changed |= (is_models & is_other & (labels == name)).fill_null(False)
        # A new class has no column, but stands out among the rows that the model gave this one.
        given = (is_models & ~is_other & is_clear & ~labels.is_in(_DOUBTS)).fill_null(False)
        changed |= (given & ~labels.is_in(labels.filter(given).mode().to_list())).fill_null(False)
    if rows := (changed.arg_true() + 1).to_list():
        raise InputError(
            f'{sheet.place}: "{header}" is not what the model gave in data row {listing(rows)}. '
            f'Where a person coded the token, write "{corrections.CODER}" under {CODED_BY}.'
        )
    return is_models


def _refuse_aligners(sheet: Sheet, header: str) -> None:
    """A finder's table, as it was exported, is full of labels that nobody heard."""
    is_finders = {*parts(sheet.cells)} & {*map(default_window, finders())} - {"utterance", "token"}
    is_marked = {DRAWN, CODED_BY} & {*map(key, sheet.cells.columns), *sheet.cells.columns}
    is_full = not sheet.cells[header].has_nulls()
    if header in corrections.USUAL_LABELS and is_finders and is_full and not is_marked:
        raise InputError(
            f'{sheet.place} has "{header}" for every token, as a finder gives it, so it may be the '
            f"aligner's. If a person coded it, call the column {corrections.PREFIX}{header}."
        )
