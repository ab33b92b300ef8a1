"""A feature store for the hidden states of speech models."""

from __future__ import annotations

from typing import TYPE_CHECKING

from embstore.schemas.errors import EmbstoreError, InputError, StoreError

if TYPE_CHECKING:
    from os import PathLike

    import polars as pl

    from embstore.store.read.reader import Store

__all__ = ["EmbstoreError", "InputError", "StoreError", "find_tokens", "open"]

# The functions import what they need when called, which keeps `embstore --help` instant.


def open(location: str | PathLike[str] | None = None) -> Store:
    """Open a read-only snapshot of a store: by default `$EMBSTORE_STORE`, else `./store`."""
    import os

    from embstore.store.read.reader import Store

    return Store.open(location or os.environ.get("EMBSTORE_STORE") or "store")


def find_tokens(
    store: Store,
    finder: str | PathLike[str],
    *,
    corrections: str | PathLike[str] | None = None,
    all_speakers: bool = False,
    **options: object,
) -> pl.DataFrame:
    """Return the tokens that the commands take: a finder's, such as "ccr", or a sheet's.

    Each has its utterance's columns. A finder leaves out interviewers, unless `all_speakers`.
    """
    from embstore.tokens.candidates import find_candidates

    sheet = None if corrections is None else str(corrections)
    return find_candidates(store, str(finder), options, sheet, all_speakers, keep_order=True).tokens
