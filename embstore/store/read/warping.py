"""The recursion of dynamic time warping. See docs/distances.md."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from embstore.compute.compiled import compiled
from embstore.schemas.grid import Integers
from embstore.store.format.statistics import Floats


@compiled
def warp(costs: NDArray[Any], rows: Integers, columns: Integers, symmetric: bool) -> Floats:
    """The mean cost on the cheapest path through each block of `costs`, given their edges.

    A step goes down, right or diagonally. Of equally cheap paths the shortest counts.
    """
    means = np.empty((len(rows) - 1, len(columns) - 1), np.float32)
    totals, lengths = np.empty(columns[-1]), np.empty(columns[-1], np.int64)
    for a in range(len(rows) - 1):
        first = a if symmetric else 0
        totals[:] = np.inf
        # A row at a time through all blocks, whose recursions the processor can then overlap.
        for row in range(rows[a], rows[a + 1]):
            line = costs[row]
            for b in range(first, len(columns) - 1):
                corner, corner_length = 0.0 if row == rows[a] else np.inf, 0
                total, length = np.inf, 0
                for column in range(np.uint64(columns[b]), np.uint64(columns[b + 1])):
                    above, above_length = totals[column], lengths[column]
                    least = min(total, min(above, corner))
                    length = 1 + min(
                        length if total == least else 2**31,
                        above_length if above == least else 2**31,
                        corner_length if corner == least else 2**31,
                    )
                    total = least + line[column]
                    totals[column], lengths[column] = total, length
                    corner, corner_length = above, above_length
        for b in range(first, len(columns) - 1):
            last = columns[b + 1] - 1
            is_empty = rows[a] == rows[a + 1] or last < columns[b]
            means[a, b] = np.nan if is_empty else totals[last] / lengths[last]
            if symmetric:
                means[b, a] = means[a, b]
    return means
