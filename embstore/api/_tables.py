"""The tokens and sheets that a function is given, as names, paths or data frames."""

import os
from typing import overload

import polars as pl

from embstore.api._keywords import Options, Table
from embstore.inputs.frames import as_polars
from embstore.inputs.sheets import Sheet, typed_sheet
from embstore.inputs.tokens import parts
from embstore.store.read.reader import Store
from embstore.tokens.candidates import find_candidates
from embstore.tokens.finders import default_window, is_sheet
from embstore.tokens.found import Found


@overload
def table_of(table: Table, of: str) -> str | Sheet: ...
@overload
def table_of(table: None, of: str) -> None: ...
def table_of(table: Table | None, of: str) -> str | Sheet | None:
    """A finder's name or a path as text, and a data frame as a sheet. `of` is for messages."""
    if isinstance(table, str | os.PathLike):
        return os.path.expanduser(table)  # noqa: PTH111  Path would make ./ccr the finder ccr.
    if table is None:
        return None
    return typed_sheet(as_polars(table, f"The {of}"), f"the table of {of}")


def files_among(*tables: str | Sheet | None) -> list[str]:
    return [each for each in tables if isinstance(each, str)]


def tokens_where(
    store: Store,
    tokens: str | Sheet,
    find: Options | None,
    all_speakers: bool,
    where: str | None = None,
    corrections: str | Sheet | None = None,
    *,
    keep_order: bool = True,
) -> Found:
    found = find_candidates(
        store, tokens, find or {}, corrections, all_speakers, keep_order=keep_order
    )
    return found.meeting(where, "outside --where")


def whole_token(source: str | Sheet, tokens: pl.DataFrame) -> str:
    """The default window. Most sheets need not be read again for it."""
    return "token" if is_sheet(source) and "token" in parts(tokens) else default_window(source)
