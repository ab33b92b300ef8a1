"""The plain path: an encoder's reference, run where a fast path would be."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from embstore.ingest.audio import Wave, length_at
from embstore.ingest.encoders.encoder import Encoder, Network, Outputs, Pretrained
from embstore.ingest.encoders.kernels import Kernels

_EXACT = 1e-4
"""The most that float32's rounding is taken to move a frame, as relative L2 error."""


class Plain(Encoder):
    """Runs one wave at a time, or padded batches. It computes in float32, whatever the kernels."""

    def __init__(self, encoder: Encoder, *, batched: bool = False) -> None:
        super().__init__(encoder.spec, encoder.model)
        for name in ("grid", "features", "depth", "rate", "max_samples", "pads", "has_gaps"):
            setattr(self, name, getattr(encoder, name))
        self._encoder = encoder
        self._batched = batched

    def load(self) -> Any:
        return self._encoder.load()

    def reference(self, module: Any, wave: Wave) -> dict[int, Tensor]:
        return self._encoder.reference(module, wave)

    def network(self, module: Any, front: Kernels, blocks: Sequence[Kernels]) -> Network:
        def run(tensors: Sequence[Tensor], last_layer: int) -> Outputs:
            waves = [each.cpu().numpy() for each in tensors]  # Feature extractors work on the host.
            if self._batched and isinstance(self._encoder, Pretrained):
                results = self._encoder.padded_batch(module, waves)
            else:
                results = [self.reference(module, wave) for wave in waves]
            return ((layer, torch.cat([each[layer] for each in results])) for layer in results[0])

        return run


def batches_exactly(encoder: Encoder, module: Any, wave: Wave) -> bool:
    """Whether padding leaves every frame as it is, in a batch that is made to show otherwise.

    A leak is largest in short audio, and may reach only the last frame, at some lengths only.
    """
    if not isinstance(encoder, Pretrained):
        return False
    grid = encoder.grid
    sizes = [grid.min_samples + int(hops * grid.hop) for hops in (0.3, 2.1, 3.6, 6.9, 40)]
    waves = [wave.take(range(length_at(encoder.rate, size)), mode="wrap") for size in sizes]
    for short, padded in zip(waves[:-1], encoder.padded_batch(module, waves), strict=False):
        for number, alone in encoder.reference(module, short).items():
            if not ((padded[number] - alone).norm(dim=1) <= _EXACT * alone.norm(dim=1)).all():
                return False
    return True
