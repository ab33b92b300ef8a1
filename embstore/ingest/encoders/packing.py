"""Sequences of different lengths in one tensor."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
import torch
from torch import Tensor

from embstore.compute.transfers import to_device
from embstore.schemas.grid import Integers


class Places:
    """Runs of rows in a longer tensor."""

    def __init__(self, starts: Integers, lengths: Integers, device: torch.device) -> None:
        # Found on the host: `nonzero` on a GPU would wait for everything queued before it.
        owners, offsets = numbered(lengths)
        self._rows = to_device(starts[owners] + offsets, device)

    def put(self, rows: Tensor, size: int) -> Tensor:
        """Among zeros."""
        return rows.new_zeros(size, *rows.shape[1:]).index_copy_(0, self._rows, rows)

    def take(self, rows: Tensor) -> Tensor:
        return rows.index_select(0, self._rows)


class Packing:
    """Says which rows of a (row, ...) tensor belong to which sequence.

    Row-wise work runs on the packed rows, so it costs nothing for padding and cannot see any.
    """

    def __init__(self, lengths: Sequence[int], device: torch.device, width: int = 0) -> None:
        self.lengths = list(lengths)
        self.width = max(width, *self.lengths)
        self._device = device
        self._full = min(self.lengths) == self.width

    @cached_property
    def mask(self) -> Tensor | None:
        """(sequence, position): true where there is a row. None if there is one everywhere."""
        if self._full:
            return None
        return to_device(np.arange(self.width) < np.array(self.lengths)[:, None], self._device)

    def slices(self) -> list[slice]:
        """Each sequence's rows."""
        return [slice(*edges) for edges in pairwise(accumulate(self.lengths, initial=0))]

    def pad(self, rows: Tensor) -> Tensor:
        """As (sequence, position, ...), with zeros after each sequence."""
        shape = (len(self.lengths), self.width)
        if not self._full:
            rows = self._places.put(rows, shape[0] * shape[1])
        return torch.unflatten(rows, 0, shape)

    def unpad(self, padded: Tensor) -> Tensor:
        rows = padded.flatten(0, 1)
        return rows if self._full else self._places.take(rows)

    @cached_property
    def _places(self) -> Places:
        starts = self.width * np.arange(len(self.lengths))
        return Places(starts, np.array(self.lengths), self._device)


def numbered(counts: Integers) -> tuple[Integers, Integers]:
    """For runs of these lengths end to end: each item's run, and its place in that."""
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - (counts.cumsum() - counts)[owners]
