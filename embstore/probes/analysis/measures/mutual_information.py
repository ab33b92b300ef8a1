"""Mutual information between layers, by nearest neighbours (Kraskov et al., 2004)."""

import numpy as np
from sklearn.feature_selection import mutual_info_regression

from embstore.probes.analysis.measures.layer_vectors import Layers, Matrix, all_pairs, components

NEIGHBOURS = 10
COMPONENTS = 13

NAME = "mutual information (nats)"
PAIRWISE = True
KEYS = ("against",)
DESCRIPTION = (
    f"scikit-learn's estimate with {NEIGHBOURS} neighbours, between each feature of one side and "
    f"each of the other, averaged over those pairs. A layer of more than {COMPONENTS} features was "
    f"first cut to at most {COMPONENTS} principal components."
)


def measure(layers: Layers, against: Layers, seed: int) -> Matrix:
    def mean_information(first: Matrix, second: Matrix) -> float:
        estimates = [
            mutual_info_regression(first, feature, n_neighbors=NEIGHBOURS, random_state=seed)
            for feature in (second.T if first.size else [])
        ]
        return float(np.mean(estimates)) if estimates else np.nan

    return all_pairs(layers, against, _narrowed, mean_information)


def _narrowed(centred: Matrix) -> Matrix:
    leading = components(centred, COMPONENTS)
    return centred if centred.shape[1] <= COMPONENTS else leading
