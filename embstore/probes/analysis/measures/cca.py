"""Projection-weighted canonical correlation (Morcos et al., 2018)."""

import numpy as np

from embstore.probes.analysis.measures.layer_vectors import (
    TOKENS_PER_COMPONENT,
    Layers,
    Matrix,
    all_pairs,
    components,
)

NAME = "projection-weighted CCA"
PAIRWISE = True
KEYS = ("against",)
DESCRIPTION = (
    "The mean canonical correlation of two layers, each direction weighted by how much of the "
    "row's layer it accounts for. Layers were first cut to one principal component for every "
    f"{TOKENS_PER_COMPONENT} tokens, at which unrelated layers score about 0.27."
)

_Layer = tuple[Matrix, Matrix]


def measure(layers: Layers, against: Layers, seed: int) -> Matrix:
    return all_pairs(layers, against, _basis_and_loadings, _weighted_correlation)


def _basis_and_loadings(centred: Matrix) -> _Layer:
    basis = components(centred)
    return basis, basis.T @ centred


def _weighted_correlation(first: _Layer, second: _Layer) -> float:
    (basis, loadings), (other, _) = first, second
    if not (basis.size and other.size):
        return np.nan
    directions, correlations, _ = np.linalg.svd(basis.T @ other, full_matrices=False)
    weights = np.abs(directions.T @ loadings).sum(axis=1)
    return float(weights @ correlations / weights.sum())
