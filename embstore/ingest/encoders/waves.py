"""A batch of waves in one tensor, so that work on them takes no loop over waves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from embstore.compute.transfers import to_device
from embstore.ingest.encoders.packing import Packing, numbered
from embstore.schemas.grid import Integers

_PATCHES_AT_ONCE = 512


@dataclass(frozen=True)
class Waves:
    samples: Tensor
    lengths: Integers

    @classmethod
    def of(cls, waves: Sequence[Tensor]) -> Self:
        return cls(torch.cat(list(waves)), np.array([len(wave) for wave in waves]))

    def windows(self, counts: Integers, step: int, size: int) -> Tensor:
        """(window, sample): `counts` of each wave, from its start, with zeros past its end."""
        owners, offsets = numbered(counts)
        starts = (self.lengths.cumsum() - self.lengths)[owners] + step * offsets
        device = self.samples.device
        line = torch.nn.functional.pad(self.samples, (0, size))
        windows = line.unfold(0, size, 1)[to_device(starts, device)]
        return windows.masked_fill_(_past(self.lengths[owners] - step * offsets, size, device), 0)

    def moments(self, step: int, size: int) -> tuple[Tensor, Tensor]:
        """Of each wave's whole windows, in float64: (wave, 1, size) and (wave, size, size)."""
        device, counts = self.samples.device, (self.lengths - size) // step + 1
        groups = -(-counts // _PATCHES_AT_ONCE)
        span = _PATCHES_AT_ONCE * step
        patches = self.windows(groups, span, span - step + size).double().unfold(1, size, step)
        owners, offsets = numbered(groups)
        partial = _past(counts[owners] - _PATCHES_AT_ONCE * offsets, _PATCHES_AT_ONCE, device)
        patches = patches.masked_fill(partial[..., None], 0)
        sums = torch.cat([patches.sum(1, keepdim=True), patches.mT @ patches], dim=1)
        means = Packing(groups.tolist(), device).pad(sums).sum(1)
        means /= to_device(counts, device)[:, None, None]
        return means[:, :1], means[:, 1:] - means[:, :1].mT * means[:, :1]

    def standardised(self) -> Self:
        """Each by its own mean and variance."""
        mean, variance = self.moments(1, 1)
        both = torch.cat([mean, (variance.clamp(min=0) + 1e-7).sqrt()], dim=1)[..., 0].float()
        repeats = to_device(self.lengths, self.samples.device)
        centre, unit = both.repeat_interleave(repeats, 0, output_size=len(self.samples)).unbind(1)
        return replace(self, samples=(self.samples - centre) / unit)


def _past(ends: Integers, size: int, device: torch.device) -> Tensor:
    return torch.arange(size, device=device) >= to_device(ends, device)[:, None]
