"""Samples of tokens. They depend on the seed and the tokens' ids, never on the order of rows."""

import hashlib
from collections.abc import Sequence

import polars as pl

from embstore.inputs.sheets import require_columns
from embstore.probes.design.labels import type_of
from embstore.probes.recipes.recipe import Experiment, Step
from embstore.schemas.errors import listing
from embstore.tokens.found import Found


def take_step(found: Found, step: Step, seed: int) -> Found:
    tokens, group = found.tokens, " and ".join(step.per)
    if step.where is not None:
        return found.meeting(step.where, f"does not meet {step.where}")
    require_columns(tokens, [*step.per, *filter(None, [step.balance])], "The token table")
    if step.cap is not None:
        kept = cap(tokens, step.per, step.cap, seed)
        return found.narrowed(kept, f"its {group} already had {step.cap} tokens")
    if step.minimum is not None:
        small = pl.len().over(step.per) < step.minimum
        return _without_groups(found, step.per, small, f"fewer than {step.minimum} tokens")
    assert step.balance is not None
    if step.per:
        lacking = pl.col(step.balance).n_unique().over(step.per) < pl.col(step.balance).n_unique()
        found = _without_groups(found, step.per, lacking, f"lacks a value of {step.balance}")
    kept = balance(found.tokens, step.balance, step.per, seed)
    return found.narrowed(kept, f"the values of {step.balance} were made equally common")


def capped(sample: Found, experiment: Experiment, seed: int) -> Found:
    """All numbers count as one class."""
    for label in experiment.all_labels if experiment.cap else ():
        classes = type_of(sample.tokens[label], experiment.label_type) == "classes"
        per = [*filter(None, dict.fromkeys([experiment.each, label if classes else None]))]
        kept = cap(sample.tokens, per, experiment.cap or 0, seed)
        sample = sample.narrowed(kept, f"over the cap of {experiment.cap}")
    return sample


def describe_step(step: Step) -> str:
    group = " and ".join(step.per)
    if step.where is not None:
        return f"keeping tokens where {step.where}"
    if step.cap is not None:
        return f"taking at most {step.cap} tokens per value of {group}"
    if step.minimum is not None:
        return f"leaving out each {group} with fewer than {step.minimum} tokens"
    return f"balancing {step.balance}" + (f" within each value of {group}" if group else "")


def scrambled(tokens: pl.DataFrame, label: str, unit: str, seed: int) -> pl.Series:
    """Deal the labels out at random, one to each value of `unit`, in their present shares."""
    # Another lottery than the sample's, in which the larger class keeps only its low numbers.
    lots = lottery("scramble:" + tokens[unit].cast(pl.String).fill_null(""), seed)
    ranks = lots.rank("dense").cast(pl.Int64) - 1
    positions = (2 * ranks + 1) * tokens.height // (2 * lots.n_unique())
    return tokens[label].sort().gather(positions)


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


def _without_groups(found: Found, per: Sequence[str], unwanted: pl.Expr, cause: str) -> Found:
    groups = found.tokens.filter(unwanted).select(per).unique().sort(per).rows()
    names = listing((" ".join(map(str, group)) for group in groups), 12)
    return found.without(unwanted, f"{' and '.join(per)} {names}: {cause}")


def _draw(tokens: pl.DataFrame, by: Sequence[str], size: pl.Expr, seed: int) -> pl.DataFrame:
    """Every speaker gives one token of a group before any gives a second."""
    return (
        tokens.with_columns(_lot=lottery(tokens["token"], seed))
        .with_columns(_turn=pl.col("_lot").rank("ordinal").over([*by, "speaker"]))
        .sort("_turn", "_lot")
        .filter(pl.int_range(pl.len()).over(by or pl.lit(0)) < size)
        .drop("_lot", "_turn")
        .sort("token")
    )
