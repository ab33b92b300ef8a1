"""Which tokens to code next."""

import numpy as np
import polars as pl

from embstore.compute.lanes import one_blas_thread
from embstore.probes.coding.guesses import Guesses
from embstore.probes.design.sampling import lottery
from embstore.probes.estimators.contract import Floats
from embstore.schemas.grid import Integers
from embstore.tokens.codes import DRAWN, IS_CODED, RANDOM, SUGGESTED, UNSURE

COUNT = 40
RANDOM_EVERY = 4
"""One token in so many is drawn at random."""

_CANDIDATES = 600
_REPEAT = 0.8
"""A token's worth is multiplied by this for each chosen one of its speaker, or of its word."""


def next_tokens(
    tokens: pl.DataFrame,
    codes: pl.DataFrame,
    guesses: Guesses | None,
    count: int = COUNT,
    seed: int = 0,
) -> pl.DataFrame:
    """`row, token, drawn`, in the order in which to code them. Without guesses all are random.

    The random ones come in a fixed order, and are set aside first, so nothing else sways them.
    """
    is_offered = IS_CODED | pl.col(UNSURE) | pl.col("excluded") | pl.col(DRAWN).is_not_null()
    order = lottery(tokens["token"], seed).arg_sort().cast(pl.Int64).to_numpy()
    order = order[~codes.select(is_offered).to_series().to_numpy()[order]]
    count, suggested = min(count, len(order)), []
    if guesses is not None:
        share = -(-count // RANDOM_EVERY)
        rest = order[share:][guesses.known[order[share:]]]
        suggested = _most_useful(tokens, guesses, rest, min(count - share, len(rest)), seed)
    random = order[~np.isin(order, suggested)][: count - len(suggested)]
    rows = np.array([*random, *suggested], np.int64)
    turns = np.hstack(
        [np.linspace(0, 1, len(each), endpoint=False) for each in (random, suggested)]
    )
    drawn = pl.Series([RANDOM] * len(random) + [SUGGESTED] * len(suggested), dtype=pl.String)
    table = pl.DataFrame({"row": rows, "token": tokens["token"].gather(rows), DRAWN: drawn})
    return table[turns.argsort(kind="stable")]


@one_blas_thread()
def _most_useful(
    tokens: pl.DataFrame, guesses: Guesses, rows: Integers, count: int, seed: int
) -> list[int]:
    """Each in turn is the one whose code would settle most about the tokens that are in doubt.

    The least sure tokens alone are often alike, or past anyone's telling, and teach less.
    """
    if not count or guesses.covariance is None:
        return []
    doubts = _doubts(guesses, rows)
    # A draw in which a token's chance goes with the doubt about it.
    keys = np.random.default_rng(seed).exponential(size=len(rows)) / doubts
    drawn = keys.argsort()[: max(_CANDIDATES, count)]
    rows, doubts = rows[drawn], doubts[drawn]
    covariance, worth = guesses.covariance(rows), doubts.copy()
    kinds = [tokens[name].gather(rows).to_numpy() for name in ("speaker", "word") if name in tokens]
    chosen: list[int] = []
    for _ in range(count):
        gains = worth * (doubts @ covariance**2) / (covariance.diagonal() + 1)
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        covariance -= np.outer(covariance[best], covariance[best] / (covariance[best, best] + 1))
        for kind in kinds:
            worth[kind == kind[best]] *= _REPEAT
    return [int(each) for each in rows[chosen]]


def _doubts(guesses: Guesses, rows: Integers) -> Floats:
    """Highest where two classes are equally near to being chosen. Numbers are all alike."""
    if guesses.classes is None:
        return np.ones(len(rows))
    odds = guesses.probabilities[rows] / guesses.shares
    return np.asarray(1 + 1e-9 - np.square(odds / odds.sum(axis=1, keepdims=True)).sum(axis=1))
