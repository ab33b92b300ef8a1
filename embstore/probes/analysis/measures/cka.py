"""Linear centred kernel alignment (Kornblith et al., 2019)."""

import numpy as np

from embstore.probes.analysis.measures.layer_vectors import Layers, Matrix, all_pairs

NAME = "linear CKA"
PAIRWISE = True
KEYS = ("against",)
DESCRIPTION = (
    "Linear centred kernel alignment of the pooled vectors, which is 1 for layers that differ only "
    "by rotation and scale. With few tokens it is above 0 even for unrelated layers."
)


def measure(layers: Layers, against: Layers, seed: int) -> Matrix:
    return all_pairs(layers, against, _normalised, lambda x, y: float(np.square(x.T @ y).sum()))


def _normalised(centred: Matrix) -> Matrix:
    with np.errstate(invalid="ignore"):  # A constant layer resembles nothing.
        scaled: Matrix = centred / np.sqrt(np.linalg.norm(centred.T @ centred))
    return scaled
