"""ABX discriminability of the label's classes, in the conditions that a recipe names."""

from functools import partial

import numpy as np
import polars as pl

from embstore.probes.analysis.measures.layer_vectors import ByLayer, placed
from embstore.probes.design.folds import TooLittleData
from embstore.probes.distances.sample import Sample
from embstore.probes.recipes.recipe import Measure

NAME = "ABX discriminability"
PAIRWISE = False
KEYS = ("label", "by", "across", "metric", "cap", "cap_across")
CHANCE = 0.5
DESCRIPTION = (
    "How often a token X is nearer to a token A of its class than to a token B of another. All "
    "three agree in the columns that it goes by. A and B agree in those that it goes across, and "
    "X differs. Ties count half. Scores were averaged within each cell, then over contexts, then "
    "over speakers, then over ordered pairs of classes."
)

_Condition = tuple[tuple[str, ...], tuple[str, ...]]


def measure(spec: Measure, sample: Sample, seed: int) -> ByLayer:
    from embstore.probes.distances.abx import Triples  # This imports numba.

    tokens = sample.found.tokens
    triples_of = partial(Triples, cap=spec.cap, cap_across=spec.cap_across, seed=seed)
    tasks = {
        name: triples_of(tokens, spec.label, by, across, namesakes=sample.namesakes)
        for name, (by, across) in _conditions(spec).items()
    }
    rows = np.unique(np.concatenate([each.rows for each in tasks.values()]))
    if not len(rows):
        raise TooLittleData(
            f"The {tokens.height:,} tokens have no triple {' or '.join(tasks)}. It takes two "
            f"tokens of one {spec.label}, and one of another."
        )
    scores, pairs = [], []
    for model, layer, values in sample.values(tokens[rows], spec.metric):
        points = values.points(spec.metric)
        for name, triples in tasks.items():
            own = triples.score(points[np.searchsorted(rows, triples.rows)])
            scores.append(own["abx"].mean())
            pairs.append(
                placed(model, layer, own.select(pl.lit(name).alias("condition"), pl.all()))
            )
    matrix = np.array(scores, float).reshape(-1, len(tasks))
    return ByLayer(list(tasks), matrix, {"pairs": pl.concat(pairs)})


def _conditions(spec: Measure) -> dict[str, _Condition]:
    if spec.by is None and spec.across is None:
        return {"within speakers": (("speaker",), ()), "across speakers": ((), ("speaker",))}
    by, across = spec.by or (), spec.across or ()
    named = (f"{key} {', '.join(own)}" for key, own in (("by", by), ("across", across)) if own)
    return {"; ".join(named) or "among all tokens": (by, across)}
