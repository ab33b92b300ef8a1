"""Arguments as a program gives them, in the forms that the stages take."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal, TypeAlias, get_args

from embstore.api._errors import UsageError
from embstore.inputs.frames import Frame, as_polars
from embstore.inputs.sheets import Sheet, typed_sheet
from embstore.inputs.sql import holds
from embstore.schemas.errors import InputError, listing
from embstore.store.backends.files import folder_of
from embstore.store.read.reader import Store
from embstore.tokens.candidates import find_candidates
from embstore.tokens.found import Found

Location: TypeAlias = str | os.PathLike[str]
StoreLike: TypeAlias = Store | Location | None
"""An open store, or where one is: by default `$EMBSTORE_STORE`, else `./store`."""
Table: TypeAlias = "Location | Frame"
"""A sheet's path, or a polars or pandas table. For tokens, also a finder's name."""
Names: TypeAlias = str | Iterable[str]
Case: TypeAlias = Literal["merge", "keep"]


def location_of(store: StoreLike) -> Location:
    if isinstance(store, Store):
        return store.files.describe()
    return store or os.environ.get("EMBSTORE_STORE") or "store"


def store_of(store: StoreLike) -> Store:
    if store is None or isinstance(store, str | os.PathLike):
        return Store.open(location_of(store))
    return store


def model_of(store: Store, given: str | None) -> str:
    """By default the first trained encoder."""
    if not (model := given or next(iter(store.trained_models or store.models), None)):
        raise InputError("The store has no features yet. Add some with: embstore ingest CORPUS")
    return model


def root_of(store: StoreLike) -> Path:
    """For writing."""
    return folder_of(location_of(store))


def path_of(location: Location) -> Path:
    return Path(location).expanduser()


def existing(location: Location) -> Path:
    if not (path := path_of(location)).exists():
        raise InputError(f"{path} does not exist.")
    return path


def table_of(table: Table, of: str) -> str | Sheet:
    if isinstance(table, str | os.PathLike):
        return os.path.expanduser(table)  # noqa: PTH111  Path would make ./ccr the finder ccr.
    place = f"the table of {of}"
    return typed_sheet(as_polars(table, f"The {of}"), place)


def optional_table(table: "Table | None", of: str) -> str | Sheet | None:
    return None if table is None else table_of(table, of)


def files_among(*tables: str | Sheet | None) -> list[str]:
    return [each for each in tables if isinstance(each, str)]


def names(given: Names | None) -> tuple[str, ...]:
    """One name alone counts as a list of one."""
    if given is None:
        return ()
    return tuple(map(str, [given] if isinstance(given, str | os.PathLike) else given))


def require_choice(keyword: str, value: object, literal: object) -> None:
    if value not in (None, *get_args(literal)):
        raise UsageError(f'{keyword} is one of {listing(get_args(literal))}, and not "{value}".')


def tokens_where(
    store: Store,
    tokens: str | Sheet,
    find: Mapping[str, object] | None,
    corrections: str | Sheet | None,
    all_speakers: bool,
    where: str | None,
    *,
    keep_order: bool = True,
) -> Found:
    found = find_candidates(
        store, tokens, find or {}, corrections, all_speakers, keep_order=keep_order
    )
    return found.narrowed(found.tokens.filter(holds(found.tokens, where)), "outside --where")
