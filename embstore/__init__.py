"""A feature store for the hidden states of speech models."""

from __future__ import annotations

from typing import TYPE_CHECKING

from embstore.schemas.errors import EmbstoreError, InputError, StoreError

if TYPE_CHECKING:
    from os import PathLike

    import polars as pl

    from embstore.store.reader import Store

__all__ = ["EmbstoreError", "InputError", "StoreError", "find_tokens", "open"]

# The functions import what they need when called, which keeps `embstore --help` instant.


def open(location: str | PathLike[str] | None = None) -> Store:
    """Open a read-only snapshot of a store: by default `$EMBSTORE_STORE`, else `./store`."""
    import os

    from embstore.store.reader import Store

    return Store.open(location or os.environ.get("EMBSTORE_STORE") or "store")


def find_tokens(store: Store, finder: str | PathLike[str], **options: object) -> pl.DataFrame:
    """Return a token table: from the finder of that name, such as "ccr", or from a sheet."""
    from embstore.probes.finders import find

    return find(store, str(finder), **options).tokens
