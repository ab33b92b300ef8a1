"""Counting ABX triples without listing them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from embstore.compute.compiled import compiled
from embstore.schemas.grid import Integers
from embstore.store.format.statistics import Floats

_FEW = 96
"""Up to so many As, comparing eight Bs at once with each of them is faster than sorting them."""


class Cells(NamedTuple):
    """A cell's tokens agree in all columns, and a group's cells in all but the class.

    Tokens are sorted by `by`, group and class. A and B come from two cells of one group.
    """

    of_token: Integers
    edges: Integers
    """Of each cell's tokens."""
    groups: Integers
    """The edges of each group's cells."""
    on: Integers
    by: Integers
    across: Integers
    """(cell, column)"""
    turn: Integers
    """The cells that share `by` and class stand in a random ring. This is the place in it."""
    ring: Integers
    """Its size."""
    reach: int
    """An A takes its Xs from so many of the next cells in its ring."""
    slots: Integers
    """Edges. A cell that can give an A has a slot for each cell of its group."""


def count_triples(
    distances: Floats, xs: Integers, groups: slice, cells: Cells
) -> NDArray[np.float64]:
    """What the tokens `xs` add to the slots of some groups, given the distances to their tokens.

    B's slot gets the share of triples in which X is nearer to A, as a part of the mean over X's
    cell. A's own slot counts the cells of X. The distances are overwritten.
    """
    first, end = cells.groups[groups.start], cells.groups[groups.stop]
    edges = cells.edges[first : end + 1] - cells.edges[first]
    columns = xs - cells.edges[first]
    (own,) = np.nonzero((columns >= 0) & (columns < edges[-1]))
    distances[own, columns[own]] = np.inf  # As its own A, an X then wins against no B.
    for cell in np.flatnonzero(np.diff(edges) > _FEW):
        distances[:, edges[cell] : edges[cell + 1]].sort()
    sums, halves = np.zeros(cells.slots[end] - cells.slots[first]), np.empty(edges[-1], np.int32)
    _count(distances, cells.of_token[xs], groups.start, groups.stop, cells, halves, sums)
    return sums


@compiled
def _count(
    distances: Floats,
    xs: Integers,
    first_group: int,
    end_group: int,
    cells: Cells,
    halves: NDArray[np.int32],
    sums: NDArray[np.float64],
) -> None:
    """`xs` are cells, and `halves` is room to work in."""
    _, edges, groups, on, by, across, turn, ring, reach, slots = cells
    left, first_slot = edges[groups[first_group]], slots[groups[first_group]]
    for row in range(len(xs)):
        x, line = xs[row], distances[row]
        for group in range(first_group, end_group):
            first, end = groups[group], groups[group + 1]
            a = first
            while a < end - 1 and on[a] < on[x]:
                a += 1
            fits = on[a] == on[x] and by[a] == by[x] and slots[a] < slots[a + 1]
            for column in range(across.shape[1]):
                fits &= across[a, column] != across[x, column]
            if not fits or (turn[x] - turn[a]) % ring[a] > reach:
                continue
            near = line[edges[a] - left : edges[a + 1] - left]
            for start, stop in ((edges[first], edges[a]), (edges[a + 1], edges[end])):
                others = slice(start - left, stop - left)
                _count_nearer(near, line[others], halves[others])
            weight = 1 / (edges[x + 1] - edges[x])
            for b in range(first, end):
                wins, own = 0, halves[edges[b] - left : edges[b + 1] - left]
                for place in range(len(own)):
                    wins += own[place]
                share = 1 if b == a else wins / (2 * (len(near) - (a == x)) * len(own))
                sums[slots[a] - first_slot + b - first] += weight * share


@compiled
def _count_nearer(near: Floats, far: Floats, halves: NDArray[np.int32]) -> None:
    """For each of `far`, 2 for each of `near` that is less, and 1 for each tie."""
    for place in range(len(far)):
        halves[place] = 0
    size = len(near)
    if size <= _FEW:
        for each in near:
            for place in range(len(far)):
                halves[place] += np.int32(each < far[place]) + np.int32(each <= far[place])
        return
    most = 0
    # All binary searches take each step together, and none branches.
    while size > 1:
        step = size // 2
        for place in range(len(far)):
            halves[place] += step * (near[np.uint64(halves[place] + step - 1)] < far[place])
        size -= step
    for place in range(len(far)):
        less = halves[place] + (near[halves[place]] < far[place])
        if place == 0 or far[place] != far[place - 1]:
            most = less
        while most < len(near) and near[most] == far[place]:
            most += 1
        halves[place] = less + most
