"""ABX discriminability (Schatz et al., 2013) of the label's classes."""

from itertools import permutations

import numpy as np
from scipy.stats import rankdata

from embstore.probes.analysis.measures.layer_vectors import Layers, Matrix
from embstore.schemas.grid import Integers

NAME = "ABX discriminability"
PAIRWISE = False
COLUMNS = ("within speakers", "across speakers")
CHANCE = 0.5
DESCRIPTION = (
    "How often a token X is nearer, by angle, to a token A of its class than to a token B of "
    "another. A and B have one speaker, and X has that one or another. Ties count half. Scores "
    "were averaged within each combination of speakers, then over those, then over class pairs."
)

_BLOCK_VALUES = 2**22


def measure(layers: Layers) -> Matrix:
    return np.array([_discriminability(each.astype(np.float64), layers) for each in layers.vectors])


def _discriminability(vectors: Matrix, layers: Layers) -> Matrix:
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-30)
    labels, speakers = layers.labels, layers.speakers
    classes = labels.max() + 1
    members = [np.flatnonzero(labels == label) for label in range(classes)]
    # By the class of A and X, the class of B, and within or across speakers.
    sums, cells = np.zeros((2, classes, classes, 2))
    for speaker in np.unique(speakers):
        own = np.flatnonzero(speakers == speaker)
        for near, far in permutations(np.unique(labels[own]), 2):
            a, b, x = own[labels[own] == near], own[labels[own] == far], members[near]
            shares = _nearer_to_a(units, a, b, x)
            usable = ~np.isnan(shares)
            voices, voice = np.unique(speakers[x[usable]], return_inverse=True)
            means = np.bincount(voice, shares[usable]) / np.bincount(voice)
            across = (voices != speaker).astype(np.int64)
            sums[near, far] += np.bincount(across, means, 2)
            cells[near, far] += np.bincount(across, minlength=2)
    with np.errstate(invalid="ignore"):  # Without any triple there is no score.
        overall: Matrix = np.nansum(sums / cells, axis=(0, 1)) / (cells > 0).sum(axis=(0, 1))
    return overall


def _nearer_to_a(units: Matrix, a: Integers, b: Integers, x: Integers) -> Matrix:
    """For each X, the share of pairs (A, B) that it tells apart. By ranks, so none is listed."""
    candidates, shares = np.concatenate([a, b]), []
    for rows in np.array_split(x, 1 + len(x) * len(candidates) // _BLOCK_VALUES):
        # Rounded, so that equal vectors tie wherever they stand in the product.
        similarity = (units[rows] @ units[candidates].T).round(12)
        is_itself = rows[:, None] == candidates
        similarity[is_itself] = -np.inf  # It then wins against no B.
        wins = rankdata(similarity, axis=1)[:, : len(a)].sum(axis=1) - len(a) * (len(a) + 1) / 2
        with np.errstate(invalid="ignore"):
            shares.append(wins / ((len(a) - is_itself.sum(axis=1)) * len(b)))
    return np.concatenate(shares)
