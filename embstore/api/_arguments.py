"""From arguments as a program gives them to the forms that the stages take."""

import os
from pathlib import Path
from typing import TypeAlias, overload

import polars as pl

from embstore.api._keywords import Location, Names, Options, Table
from embstore.inputs.frames import as_polars
from embstore.inputs.sheets import Sheet, typed_sheet
from embstore.inputs.tokens import parts
from embstore.schemas.errors import InputError
from embstore.store.backends.files import folder_of
from embstore.store.read.reader import Store
from embstore.tokens.candidates import find_candidates
from embstore.tokens.finders import default_window, is_sheet
from embstore.tokens.found import Found

StoreLike: TypeAlias = Store | Location | None
"""An open store, or where one is: by default `$EMBSTORE_STORE`, else `./store`."""


def store_of(store: StoreLike) -> Store:
    if store is None or isinstance(store, str | os.PathLike):
        return Store.open(_location_of(store))
    return store


def root_of(store: StoreLike) -> Path:
    """The folder of a store that is to be written."""
    return folder_of(_location_of(store))


def _location_of(store: StoreLike) -> Location:
    if isinstance(store, Store):
        return store.files.describe()
    return store or os.environ.get("EMBSTORE_STORE") or "store"


def model_of(store: Store, given: str | None = None) -> str:
    """By default the first trained encoder."""
    if not (model := given or next(iter(store.trained_models or store.models), None)):
        command = store.command("ingest", "CORPUS")
        raise InputError(f"The store has no features yet. Add some with: {command}")
    return model


def path_of(location: Location) -> Path:
    return Path(location).expanduser()


def existing(location: Location) -> Path:
    if not (path := path_of(location)).exists():
        raise InputError(f"{path} does not exist.")
    return path


def names(given: Names | None) -> tuple[str, ...]:
    """One name alone counts as a list of one."""
    if given is None:
        return ()
    return tuple(map(str, [given] if isinstance(given, str | os.PathLike) else given))


@overload
def table_of(table: Table, of: str) -> str | Sheet: ...
@overload
def table_of(table: None, of: str) -> None: ...
def table_of(table: "Table | None", of: str) -> str | Sheet | None:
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
