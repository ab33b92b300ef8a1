"""An encoder on a device: waves in host memory in, float16 states in host memory out."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch

from embstore.compute.lanes import take_idle_cores
from embstore.compute.onednn import onednn_is_faster
from embstore.compute.shortage import with_room
from embstore.compute.transfers import to_device, to_host, wait_for
from embstore.ingest.audio import Wave
from embstore.ingest.encoders.encoder import Encoder, Network
from embstore.ingest.encoders.kernels import CpuKernels, Kernels, OneDnnKernels
from embstore.schemas.grid import Integers
from embstore.store.format.precision import States

_CRAMPED_SECONDS = 60
"""Then a size that did not fit is tried again, since another program may have let go."""


@dataclass(frozen=True)
class Arithmetic:
    """The kernels of the front end and of all but the last `exact_blocks` blocks."""

    name: str
    kernels: Kernels
    exact_blocks: int = 0


FLOAT32 = Arithmetic("float32", Kernels())


def arithmetics(device: torch.device, depth: int) -> list[Arithmetic]:
    """What to try on this device, fastest first."""
    if depth == 0:  # Without blocks there is little to gain.
        return [FLOAT32]
    if device.type == "cuda":
        return half_precision_ladder(depth)
    both = [Arithmetic("float32 (oneDNN)", OneDnnKernels()), Arithmetic("float32", CpuKernels())]
    return both[not onednn_is_faster() :]


def half_precision_ladder(depth: int) -> list[Arithmetic]:
    """Rounding does most harm in the last blocks, so they are the first to go back to float32."""
    half = Kernels(torch.float16)
    mixed = [
        Arithmetic(f"float16 products, float32 from block {depth - exact + 1}", half, exact)
        for exact in sorted({1, max(1, depth // 2)})
    ]
    return [Arithmetic("float16 products", half), *mixed, FLOAT32]


class Runner:
    """Safe to call from several threads."""

    def __init__(
        self, encoder: Encoder, module: Any, layers: Sequence[int], arithmetic: Arithmetic
    ) -> None:
        self.encoder = encoder
        self.arithmetic = arithmetic
        self.device: torch.device = module.device
        self._module = module
        self._layers = list(layers)
        self._network = self._build(arithmetic)
        self._too_costly, self._cramped_until = 0, 0.0
        self.known: tuple[Wave, States] | None = None
        """A wave that was encoded for the check, and need not be again."""

    def encode(self, waves: Sequence[Wave]) -> list[States]:
        """Each wave's states. Batches that do not fit in memory are halved, for a while."""
        if self.known and len(waves) == 1 and np.array_equal(waves[0], self.known[0]):
            return [self.known[1]]
        cost = len(waves) * self.encoder.cost(max(map(len, waves)))
        if len(waves) == 1 or cost < self._too_costly or time.monotonic() > self._cramped_until:
            try:
                return with_room(self.device, partial(self._encode_batch, waves))
            except torch.OutOfMemoryError:
                if len(waves) == 1:
                    raise
                self._too_costly, self._cramped_until = cost, time.monotonic() + _CRAMPED_SECONDS
        # Outside the handler, whose traceback would keep the failed attempt's tensors alive.
        middle = len(waves) // 2
        return self.encode(waves[:middle]) + self.encode(waves[middle:])

    @torch.no_grad()
    def launch(self, waves: Sequence[Wave], network: Network | None = None) -> torch.Tensor:
        """(frame, layer, feature) on the device, which may still be working on it."""
        lengths = [len(wave) for wave in waves]
        samples = to_device(np.concatenate(waves), self.device)
        shape = (self._ends(waves)[-1], len(self._layers), self.encoder.features)
        states = torch.empty(shape, dtype=torch.float16, device=self.device)
        for layer, rows in (network or self._network)(samples.split(lengths), max(self._layers)):
            if layer in self._layers:
                states[:, self._layers.index(layer)] = rows
            take_idle_cores()
        return states

    def _encode_batch(self, waves: Sequence[Wave]) -> list[States]:
        whole = self.launch(waves)
        states = np.split(to_host(whole), self._ends(waves)[:-1])
        exact = self.arithmetic.kernels.dtype == torch.float32
        if exact or whole.sum(dtype=torch.float32).isfinite():
            return states
        # A product can overflow float16 although no layer's output does.
        return [
            each if np.isfinite(each).all() else to_host(self.launch([wave], self._exact_network))
            for each, wave in zip(states, waves, strict=True)
        ]

    def _ends(self, waves: Sequence[Wave]) -> Integers:
        return np.cumsum([self.encoder.frames(len(wave)) for wave in waves])

    @cached_property
    def _exact_network(self) -> Network:
        return self._build(FLOAT32)

    @torch.no_grad()
    def _build(self, arithmetic: Arithmetic) -> Network:
        fast, exact = arithmetic.kernels, arithmetic.exact_blocks
        blocks = [fast] * (self.encoder.depth - exact) + [FLOAT32.kernels] * exact
        network = self.encoder.network(self._module, fast, blocks)
        wait_for(self.device)  # Other streams will read these weights.
        return network
