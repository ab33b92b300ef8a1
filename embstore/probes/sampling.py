"""Samples of tokens. They depend on the seed and the tokens' ids, never on the order of rows."""

import hashlib
from collections.abc import Sequence

import polars as pl


def cap(tokens: pl.DataFrame, by: Sequence[str], most: int, seed: int) -> pl.DataFrame:
    """At most this many tokens of each group, spread over its speakers."""
    return _draw(tokens, by, pl.lit(most), seed)


def balance(tokens: pl.DataFrame, label: str, within: Sequence[str], seed: int) -> pl.DataFrame:
    """Equally many tokens of each class within each group. A group that lacks a class goes."""
    group = [pl.col(name) for name in within] or [pl.lit(0)]
    counted = tokens.with_columns(_size=pl.len().over([*within, label]))
    complete = pl.col(label).n_unique().over(group) == tokens[label].n_unique()
    size = pl.when(complete).then(pl.col("_size").min().over(group)).otherwise(0)
    return _draw(counted, [*within, label], size, seed).drop("_size")


def lottery(ids: pl.Series, seed: int) -> pl.Series:
    """A random number for each id. polars' own hash may change from version to version."""
    digests = (hashlib.blake2b(f"{seed}:{each}".encode(), digest_size=8).digest() for each in ids)
    return pl.Series([int.from_bytes(each) for each in digests], dtype=pl.UInt64)


def _draw(tokens: pl.DataFrame, by: Sequence[str], size: pl.Expr, seed: int) -> pl.DataFrame:
    """Every speaker gives one token of a group before any gives a second."""
    return (
        tokens.with_columns(_lot=lottery(tokens["token"], seed))
        .with_columns(_turn=pl.col("_lot").rank("ordinal").over([*by, "speaker"]))
        .sort("_turn", "_lot")
        .filter(pl.int_range(pl.len()).over(by) < size)
        .drop("_lot", "_turn")
        .sort("token")
    )
