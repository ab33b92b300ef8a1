"""The stores, paths and names that a function is given."""

import os
from pathlib import Path

from embstore.api._keywords import Location, Names
from embstore.schemas.errors import InputError
from embstore.store.backends.files import folder_of
from embstore.store.read.reader import Store

type StoreLike = Store | Location | None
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
