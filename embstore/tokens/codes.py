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
from embstore.tokens.moved import moved_ids

DRAWN, RANDOM, SUGGESTED = "drawn", "random", "suggested"
DRAWN_FROM = "drawn_from"
"""How many tokens a random one was drawn from."""
UNSURE = "unsure"
PREDICTED = "predicted"
"""In a coded.csv, the model's label. It shows which cells of the label a person has changed."""
OUR_COLUMNS = (DRAWN, DRAWN_FROM, UNSURE, CODED_BY, PREDICTED, "probability")

IS_CODED = pl.col("code").is_not_null()
IS_RANDOM = pl.col(DRAWN).eq_missing(RANDOM)

_DOUBTS = (UNSURE, "not sure", "uncertain", "unclear", "skip", "skipped")
_FLAGS = (UNSURE, "excluded", "from_part")
_GROWTH = 0.01
"""By this share the tokens may have grown in number since a draw, and it still stands for them."""


def no_codes(tokens: pl.DataFrame) -> pl.DataFrame:
    """A table of codes has a row for each token. Only a person's sure `code` is not null.

    `from_part` marks a token that was drawn at random from only some of them. Its `drawn` is null.
    """
    codes = pl.DataFrame(schema={"code": pl.String, DRAWN: pl.String}).clear(tokens.height)
    return codes.hstack([pl.repeat(False, tokens.height, eager=True).alias(f) for f in _FLAGS])


def answer_column(label: str) -> str:
    """Where `explore` numbers a person's answers."""
    return f"{label}_answer"


def require_label(label: str) -> None:
    if label in ("token", "utterance", "recording", "speaker", *OUR_COLUMNS):
        raise InputError(f'A label cannot be called "{label}". Choose another --label.')


def drawn_from(count: int) -> pl.Expr:
    return pl.when(IS_RANDOM).then(pl.lit(count, pl.Int64)).alias(DRAWN_FROM)


def coding_sheet(
    tokens: pl.DataFrame, labels: Sequence[str], drawn: pl.Series, population: int
) -> pl.DataFrame:
    """Tokens that were drawn from `population` others, with empty labels that sway no listener."""
    for label in labels:
        require_label(label)
    blanks = (pl.lit(None, pl.String).alias(name) for name in labels)
    front = ["token", "recording", *labels, DRAWN, DRAWN_FROM]
    # Beside `drawn`, the aligner's verdict would pass for a person's.
    tokens = tokens.drop("reduced", strict=False) if "CC" in parts(tokens) else tokens
    sheet = tokens.with_columns(*blanks, drawn.alias(DRAWN)).with_columns(drawn_from(population))
    return sheet.select(*front, pl.exclude(front))


def spelt_like(codes: pl.Series, known: pl.Series) -> pl.Series:
    """Each column is typed alone, so TRUE is text in one and a truth value in another."""
    if codes.dtype == known.dtype:
        return codes

    def plain(each: pl.Series) -> pl.Series:
        return each.cast(pl.String).str.to_lowercase().str.strip_suffix(".0")

    names = known.drop_nulls().unique().sort()
    spellings = dict(zip(plain(names), names, strict=True))
    alike = plain(codes).replace_strict(spellings, default=None, return_dtype=known.dtype)
    if alike.count() == codes.count():
        return alike
    return alike.cast(pl.String).zip_with(alike.is_not_null(), codes.cast(pl.String))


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
    sheet: Sheet, tokens: pl.DataFrame, label: str, utterances: pl.DataFrame, population: int
) -> pl.DataFrame:
    """As `no_codes`, filled in. Every token that the sheet codes must be among `tokens`.

    `population` is how many of those are to be coded: the ones inside --where.
    """
    header = code_header(sheet, label)
    text, excluded = sheet.column(header, as_text=True), corrections.exclusions(sheet)
    _refuse_aligners(sheet, header)
    unsure = text.str.to_lowercase().is_in(_DOUBTS).fill_null(False)
    is_code = ~(unsure | excluded | _is_models(sheet, header, unsure))
    if UNSURE in sheet.cells and CODED_BY in sheet.cells:
        unsure |= sheet.column(UNSURE, as_text=True).str.to_lowercase().eq_missing("true")
    if len(queried := text.filter(is_code & text.str.contains(r"^\?|\?$"))):
        raise InputError(
            f'{sheet.place}: "{header}" has {listing(queried.unique().sort())} for '
            f"{counted(len(queried), 'token')}, which could be a doubt or a glottal stop. "
            f'Write "{UNSURE}" for a doubt, and give a class a name without a question mark.'
        )
    code, drawn = _typed_among(sheet, header, is_code), _drawn(sheet)
    from_part = drawn.eq_missing(RANDOM) & _is_from_part(sheet, tokens.height, population)
    rows = pl.DataFrame(
        {
            "token": _ids(sheet, utterances).replace(moved_ids(sheet, tokens)),
            "code": code,
            DRAWN: drawn.set(from_part, None),
            UNSURE: unsure & code.is_null(),
            "excluded": excluded,
            "from_part": from_part,
        }
    ).filter(IS_CODED | pl.col(DRAWN).is_not_null() | pl.any_horizontal(_FLAGS))
    # A token may have been offered twice, and coded once.
    rows = rows.with_columns(pl.col(DRAWN).drop_nulls().first().over("token"))
    rows = rows.filter(IS_CODED | ~IS_CODED.any().over("token"))
    rows = rows.unique(["token", "code"], keep="first", maintain_order=True)
    require_unique(rows, "token", sheet.place)
    if len(unknown := rows.filter(IS_CODED, ~among("token", tokens["token"]))["token"]):
        raise InputError(
            f"{sheet.place} codes {counted(len(unknown), 'token')} that --tokens does not give: "
            f"{listing(unknown)}. Give the --find options that the sheet was drawn with. If a "
            "token has moved far or is gone from the alignment, delete its row."
        )
    codes = tokens.select("token").join(rows, on="token", how="left", maintain_order="left")
    return codes.drop("token").with_columns(pl.col(_FLAGS).fill_null(False))


def _typed_among(sheet: Sheet, header: str, rows: pl.Series) -> pl.Series:
    """The column, with the type that it has without the other rows."""
    return sheet.with_cells(sheet.cells.select(pl.when(rows).then(header))).column(header)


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


def _is_from_part(sheet: Sheet, everything: int, population: int) -> pl.Series | bool:
    """A draw stands for the population if it was made from that, or from everything."""
    if DRAWN_FROM not in sheet.cells:
        return False
    count = sheet.column(DRAWN_FROM, as_text=True).cast(pl.Float64, strict=False)
    is_whole = (count >= (1 - _GROWTH) * everything) | count.is_close(population, rel_tol=_GROWTH)
    return ~is_whole.fill_null(True)


def _is_models(sheet: Sheet, header: str, unsure: pl.Series) -> pl.Series:
    """In a coded.csv. A label that was changed where it stands would be lost, so it is refused."""
    if CODED_BY not in sheet.cells or header.startswith(corrections.PREFIX):
        return pl.repeat(False, sheet.cells.height, eager=True)
    is_models = sheet.column(CODED_BY, as_text=True).str.to_lowercase().eq_missing(MODEL)
    if PREDICTED in sheet.cells:
        found, given = (_typed_among(sheet, n, is_models & ~unsure) for n in (header, PREDICTED))
        changed = spelt_like(found, given).cast(pl.String) != given.cast(pl.String)
        if rows := (changed.arg_true() + 1).to_list():
            raise InputError(
                f'{sheet.place}: "{header}" is not what the model gave in data row '
                f'{listing(rows)}. Where a person coded the token, write "{corrections.CODER}" '
                f"under {CODED_BY}."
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
