"""Sequences of different lengths in one tensor."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise

import torch
from torch import Tensor

from embstore.compute.transfers import to_device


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
        return None if self._full else to_device(self._host_mask, self._device)

    def slices(self) -> list[slice]:
        """Each sequence's rows."""
        return [slice(*edges) for edges in pairwise(accumulate(self.lengths, initial=0))]

    def pad(self, rows: Tensor) -> Tensor:
        """As (sequence, position, ...), with zeros after each sequence."""
        shape = (len(self.lengths), self.width)
        if not self._full:
            zeros = rows.new_zeros(shape[0] * shape[1], *rows.shape[1:])
            rows = zeros.index_copy_(0, self._positions, rows)
        return torch.unflatten(rows, 0, shape)

    def unpad(self, padded: Tensor) -> Tensor:
        rows = padded.flatten(0, 1)
        return rows if self._full else rows.index_select(0, self._positions)

    @cached_property
    def _host_mask(self) -> Tensor:
        return torch.arange(self.width) < torch.tensor(self.lengths)[:, None]

    @cached_property
    def _positions(self) -> Tensor:
        # Found on the host: `nonzero` on a GPU would wait for everything queued before it.
        return to_device(self._host_mask.flatten().nonzero()[:, 0], self._device)
