"""A batch of sequences, cut by length into blocks that need little padding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from embstore.compute.transfers import to_device

VARIANCE_FLOOR = 1e-12

_BLOCK_VALUES = {"cpu": 2**18, "cuda": 2**25}
"""A core works fastest on what fits its cache, and a GPU on few large arrays."""


@dataclass(frozen=True)
class Block:
    values: Tensor
    """(sequence, position, feature), as stored. Whoever uses it widens it, in the cache."""
    padding: Tensor | None
    """(sequence, position, 1) to add to scores: 0, or −∞ for padding. None if there is none."""


@dataclass(frozen=True)
class Batch:
    blocks: list[Block]
    context: Tensor
    """(sequence, 2 × feature): the plain mean and standard deviation of each."""
    real: Tensor | None
    """Which positions, through all blocks, are not padding. None if all are real."""

    @classmethod
    def of(cls, sequences: Sequence[Tensor], context: Tensor) -> Self:
        """From (position, feature) tensors, best sorted by length, onto the context's device."""
        device = context.device
        blocks, real = [], []
        for members in _runs(sequences, _BLOCK_VALUES["cpu" if context.is_cpu else "cuda"]):
            lengths = [len(each) for each in members]
            width = _rounded_up(max(lengths))
            values = members[0].new_zeros(len(members), width, members[0].shape[1])
            for row, member in zip(values, members, strict=True):
                row[: len(member)] = member
            padding = torch.arange(width) >= torch.tensor(lengths)[:, None]
            mask = torch.where(padding[..., None], -torch.inf, 0).to(context.dtype)
            sent = to_device(mask, device) if min(lengths) < width else None
            blocks.append(Block(to_device(values, device), sent))
            real.append(~padding.ravel())
        padded = any(block.padding is not None for block in blocks)
        places = to_device(torch.cat(real).nonzero().ravel(), device) if padded else None
        return cls(blocks, context, places)

    def at_each_position(self, rows: Tensor) -> Tensor:
        """Repeat each sequence's row. Not by index, whose gradient a GPU sums in no fixed order."""
        pieces = zip(self.blocks, self.by_sequence(rows), strict=True)
        return torch.cat(
            [
                own[:, None].expand(-1, block.values.shape[1], -1).flatten(0, 1)
                for block, own in pieces
            ]
        )

    def by_position(self, rows: Tensor) -> Sequence[Tensor]:
        """Split a tensor that has a row for each position into a piece for each block."""
        return torch.split(rows, [block.values.shape[:2].numel() for block in self.blocks])

    def by_sequence(self, rows: Tensor) -> Sequence[Tensor]:
        return torch.split(rows, [len(block.values) for block in self.blocks])


def global_context(sequence: Tensor) -> Tensor:
    """A sequence's row of `Batch.context`. Nothing learned enters it, so it is computed once."""
    mean = sequence.mean(dim=0)
    variance = (sequence - mean).square_().mean(dim=0)
    return torch.cat([mean, variance.clamp(VARIANCE_FLOOR).sqrt()])


def _runs(sequences: Sequence[Tensor], limit: int) -> Iterator[list[Tensor]]:
    """Neighbours that, padded to one length, have at most `limit` values."""
    run: list[Tensor] = []
    largest = 0
    for sequence in sequences:
        largest = max(largest, sequence.numel())
        if run and largest * (len(run) + 1) > limit:
            yield run
            run, largest = [], sequence.numel()
        run.append(sequence)
    yield run


def _rounded_up(length: int) -> int:
    """To one of 16 lengths an octave, since oneDNN compiles and keeps a kernel for each shape."""
    step = 1 << max(0, length.bit_length() - 5)
    return -(-length // step) * step
