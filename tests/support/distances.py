"""Distances and ABX by plain loops."""

from collections import defaultdict
from itertools import product
from math import inf

import numpy as np


def plain_distance(a, b, metric):
    """Between two tokens' (frame, feature)."""
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    if metric == "euclidean":
        return np.linalg.norm(a.mean(0) - b.mean(0))
    if metric == "cosine":
        return 1 - _cosine(a.mean(0), b.mean(0))
    best = defaultdict(lambda: (inf, 0), {(-1, -1): (0, 0)})
    for i, j in product(range(len(a)), range(len(b))):
        total, length = min(best[i - 1, j - 1], best[i - 1, j], best[i, j - 1])
        best[i, j] = total + np.arccos(_cosine(a[i], b[j])) / np.pi, length + 1
    total, length = best[len(a) - 1, len(b) - 1]
    return total / length


def plain_distances(these, those, metric):
    return np.array([[plain_distance(a, b, metric) for b in those] for a in these])


def plain_abx(distances, tokens, on, by=(), across=()):
    """By pair of classes."""
    rows, cells = tokens.to_dicts(), defaultdict(list)
    context = [name for name in by if name != "speaker"]
    outer = [name for name in (*by, *across) if name not in context] if context else []
    for (i, a), (j, b) in product(enumerate(rows), repeat=2):
        if a[on] == b[on] or any(a[name] != b[name] for name in (*by, *across)):
            continue
        for k, x in enumerate(rows):
            if (
                k != i
                and all(x[c] == a[c] for c in (on, *by))
                and all(x[c] != a[c] for c in across)
            ):
                cell = *(a[name] for name in (*by, *across)), *(x[name] for name in across)
                key = (a[on], b[on]), tuple(a[name] for name in outer), cell
                cells[key].append((1 + np.sign(distances[k, j] - distances[k, i])) / 2)
    for _ in range(2):
        coarser = defaultdict(list)
        for key, values in cells.items():
            coarser[key[:-1]].append(np.mean(values))
        cells = coarser
    return {pair: np.mean(values) for (pair,), values in cells.items()}


def _cosine(a, b):
    return np.clip(a @ b / np.sqrt((a @ a) * (b @ b)), -1, 1)
