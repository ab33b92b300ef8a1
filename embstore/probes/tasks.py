"""What a probe asks: which tokens, which label, and how they are sampled."""

from collections.abc import Callable
from dataclasses import dataclass, field

import polars as pl

from embstore.probes import sampling
from embstore.probes.finders import find
from embstore.probes.finders.ccr import require_free_reduction
from embstore.probes.finders.found import Found
from embstore.probes.folds import require_enough
from embstore.schemas.sheets import require_columns
from embstore.schemas.tables import among, filter_rows
from embstore.store.reader import Store


@dataclass(frozen=True)
class Task:
    name: str
    tokens: str
    """A finder or a sheet."""
    label: str
    caps: dict[str, int] = field(default_factory=dict)
    """At most this many tokens of each class for each value of the column."""
    balance_within: tuple[str, ...] | None = None
    folds: int = 4


TASKS = {"ccr-detection": Task("ccr-detection", "ccr", "reduced", {"word": 200}, ("cluster",))}

_CHECKS: dict[str, Callable[[pl.DataFrame], None]] = {"ccr": require_free_reduction}


def draw_sample(store: Store, task: Task, models: list[str], where: str | None, seed: int) -> Found:
    """Draw from all tokens, encoded or not, so that a partial ingest biases nothing."""
    found = find(store, task.tokens)
    if check := _CHECKS.get(task.tokens):
        check(found.tokens)
    # An utterance's start and end would pass for the token's own.
    taken = {*found.tokens.columns, "start", "end"}
    own = [name for name in store.utterances.columns if name not in taken]
    tokens = found.tokens.join(store.utterances.select("utterance", *own), on="utterance")
    require_columns(tokens, [task.label], "The token table")
    failed = store.failures.filter(pl.col("model").is_in(models))["item"]
    found = (
        found.narrowed(filter_rows(tokens, where).sort("token"), "outside --where")
        .without(among("utterance", failed), "utterance failed to encode")
        .without(pl.col(task.label).is_null(), "no label")
    )
    # Before balancing, which would turn a missing class into no tokens at all.
    require_enough(found.tokens.select("speaker", label=task.label), task.folds)
    for column, most in task.caps.items():
        kept = sampling.cap(found.tokens, [column, task.label], most, seed)
        found = found.narrowed(kept, f"over {most} a {column} and class")
    if task.balance_within is not None:
        kept = sampling.balance(found.tokens, task.label, task.balance_within, seed)
        found = found.narrowed(kept, "balancing the classes")
    return found
