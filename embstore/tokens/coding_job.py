"""The tokens to code, with all that people have said of them in any number of sheets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from embstore.inputs.headers import key
from embstore.inputs.sheets import Sheet, open_sheet
from embstore.inputs.sql import holds
from embstore.schemas.errors import InputError, counted, listing
from embstore.tokens.annotations import Annotations
from embstore.tokens.candidates import find_candidates
from embstore.tokens.codes import (
    DRAWN,
    DRAWN_FROM,
    IS_CODED,
    IS_RANDOM,
    OUR_COLUMNS,
    SUGGESTED,
    UNSURE,
    answer_column,
    code_header,
    no_codes,
    other_coders,
    read_codes,
    require_label,
    spelt_like,
)
from embstore.tokens.corrections import CODED_BY, EXCLUDES, PREFIX
from embstore.tokens.finders import is_sheet


@dataclass(frozen=True)
class Job:
    label: str
    tokens: pl.DataFrame
    codes: pl.DataFrame
    """As `read_codes` gives them."""
    others: list[pl.Series]
    """Further people's codes, which give agreement and nothing else."""
    dropped: dict[str, int]
    population: int
    """How many tokens there are to draw from, with those that a person has excluded."""
    drawn_apart: bool
    """False if the draw is marked in the tokens' own sheet, which may keep its random numbers."""


def coding_job(
    annotations: Annotations,
    source: str | Sheet,
    sheets: Sequence[str | Sheet],
    label: str,
    *,
    coders: Sequence[str] = (),
    find: Mapping[str, object],
    all_speakers: bool,
    where: str | None,
    needs_codes: bool,
) -> Job:
    """Find the tokens, and read their codes from `sheets`.

    A sheet of tokens gives codes too. If its label is full and there are other sheets, though, it
    is taken for an aligner's.
    """
    require_label(label)
    heard = [open_sheet(each) for each in sheets]
    source = open_sheet(source) if is_sheet(source) else source
    headers = source.cells.columns if isinstance(source, Sheet) else []
    drawn_apart = DRAWN not in map(key, headers) or CODED_BY in headers
    if isinstance(source, Sheet) and (_has(source, label) or (needs_codes and not heard)):
        column = source.column(code_header(source, label), as_text=True)
        if not heard or column.has_nulls() or CODED_BY in source.cells:
            heard.insert(0, source)
            source = _without_codes(source, label, coders)
    found = find_candidates(annotations, source, find, None, all_speakers, keep_order=True)
    tokens, utterances = found.tokens, annotations.utterances
    inside = holds(tokens, where)
    population = int(inside.sum())

    def codes_in(column: str, among: Sequence[Sheet]) -> pl.DataFrame:
        rounds = [read_codes(each, tokens, column, utterances, population) for each in among]
        return _merged(rounds, tokens)

    codes, others = codes_in(label, heard), []
    if codes[DRAWN].count() == tokens.height and SUGGESTED in codes[DRAWN] and not sheets:
        raise InputError(
            f"{source} holds only tokens that were drawn to be coded. Give it as --codes, and "
            "give as --tokens the finder or the sheet that they were drawn from."
        )
    for name in dict.fromkeys([*coders, *(n for each in heard for n in other_coders(each, label))]):
        if not (having := [each for each in heard if name in each.cells]):
            raise InputError(f'No sheet of codes has the column "{name}" of --coder.')
        others.append(codes_in(name, having)["code"].alias(name))
    # A random token that was thrown out stands for others like it, which nobody has heard.
    kept = inside & codes.select(~pl.col("excluded") | IS_RANDOM).to_series()
    found = found.meeting(where, "outside --where")
    found = found.narrowed(tokens.filter(kept), "excluded")
    found.require_tokens("code")
    others = [each.filter(kept) for each in others]
    codes = codes.filter(kept)
    return Job(label, found.tokens, codes, others, found.dropped, population, drawn_apart)


def _has(sheet: Sheet, label: str) -> bool:
    return bool({key(label), key(PREFIX + label)} & {*map(key, sheet.cells.columns)})


def _without_codes(sheet: Sheet, label: str, coders: Sequence[str]) -> Sheet:
    ours = {code_header(sheet, label), answer_column(label), *coders, *other_coders(sheet, label)}
    ours |= {
        each for each in sheet.cells.columns if key(each) in (DRAWN, key(DRAWN_FROM), *EXCLUDES)
    }
    if CODED_BY in sheet.cells:
        ours |= {label, *OUR_COLUMNS}
        ours |= {f"p_{each}" for each in sheet.column(label).cast(pl.String).unique()}
    return replace(sheet, cells=sheet.cells.drop(ours, strict=False))


def _merged(tables: list[pl.DataFrame], tokens: pl.DataFrame) -> pl.DataFrame:
    """A token keeps the `drawn` of the first sheet that has one."""
    if len(tables) < 2:
        return tables[0] if tables else no_codes(tokens)
    given = [each["code"] for each in tables if each["code"].count()] or [tables[0]["code"]]
    if texts := [each for each in given if each.dtype == pl.String]:
        given = [spelt_like(each, pl.concat(texts)) for each in given]
    code = pl.select(pl.coalesce(given)).to_series()
    differs = pl.select(pl.any_horizontal(each.cast(code.dtype) != code for each in given))
    if len(rivals := tokens["token"].filter(differs.to_series())):
        raise InputError(
            f"The sheets give different codes for {counted(len(rivals), 'token')}: "
            f"{listing(rivals)}. Keep one code for each, and a second person's in a column of its "
            "own."
        )
    excluded = pl.any_horizontal(each["excluded"] for each in tables)
    merged = pl.select(
        code=pl.when(~excluded).then(code),
        drawn=pl.coalesce(each[DRAWN] for each in tables),
        unsure=pl.any_horizontal(each[UNSURE] for each in tables),
        excluded=excluded,
        from_part=pl.any_horizontal(each["from_part"] for each in tables),
    )
    return merged.with_columns(pl.col(UNSURE) & ~IS_CODED)
