"""Each layer's tokens on a plane, such as a speaker's vowel space."""

import numpy as np
import polars as pl

from embstore.probes.analysis.measures.layer_vectors import ByLayer, placed
from embstore.probes.distances.projection import Projection, project
from embstore.probes.distances.sample import Sample
from embstore.probes.recipes.recipe import Measure

NAME = "share of variance"
PAIRWISE = False
KEYS = ("label", "against")
DESCRIPTION = (
    "Each dot is a token's mean vector on its layer's first two principal components, whose signs "
    "mean nothing. A class's name stands at its median. Formants are drawn as they are."
)


def measure(spec: Measure, sample: Sample, seed: int) -> ByLayer:
    tokens = sample.found.tokens
    own, shares, tables = tokens.select("token", "speaker", label=spec.label), [], []
    for model, layer, (vectors, _) in sample.values(tokens):
        sets = sample.store.sets(model) if model in sample.store.models else []
        names = [name.upper() for each in sets for name in each.feature_names or ()]
        if "F1" in names and "F2" in names:
            plane = Projection(
                vectors[:, [names.index("F2"), names.index("F1")]], np.full(2, np.nan)
            )
        else:
            plane = project(vectors)
        shares.append(plane.shares)
        x, y = (pl.Series(each, nan_to_null=True) for each in plane.points.T)
        tables.append(placed(model, layer, own.with_columns(x=x, y=y)))
    return ByLayer(["x", "y"], np.array(shares), {"tokens": pl.concat(tables)})
