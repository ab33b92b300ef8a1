from __future__ import annotations

import polars as pl

from embstore.api._arguments import StoreLike, store_of
from embstore.api._keywords import Table
from embstore.api._public import public
from embstore.api._tables import table_of, tokens_where


@public
def find_tokens(
    store: StoreLike,
    finder: Table,
    *,
    corrections: Table | None = None,
    all_speakers: bool = False,
    where: str | None = None,
    encoding: str | None = None,
    **options: object,
) -> pl.DataFrame:
    """Return the tokens that the commands take: a finder's, such as "ccr", or a table's.

    Each has its utterance's columns. A finder leaves out interviewers, unless `all_speakers`.
    Other keywords are the finder's options.
    """
    source, sheet = table_of(finder, "tokens"), table_of(corrections, "corrections")
    return tokens_where(store_of(store), source, options, all_speakers, where, sheet).tokens
