"""An encoder on a device: waves in host memory in, float16 states in host memory out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from embstore.compute.onednn import onednn_is_faster
from embstore.ingest.audio import Wave
from embstore.ingest.encoders.encoder import Encoder, Network
from embstore.ingest.encoders.kernels import Kernels, OneDnnKernels
from embstore.ingest.encoders.packing import to_device
from embstore.store.format.precision import States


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
    return [Arithmetic("float32 (oneDNN)", OneDnnKernels()), FLOAT32][not onednn_is_faster() :]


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
        self._too_costly = float("inf")

    def encode(self, waves: Sequence[Wave]) -> list[States]:
        """Each wave's states. A batch that does not fit in memory is halved, from then on."""
        cost = sum(self.encoder.cost(len(wave)) for wave in waves)
        if cost < self._too_costly or len(waves) == 1:
            try:
                return self._encode_batch(waves)
            except torch.OutOfMemoryError:
                if len(waves) == 1:
                    raise
                self._too_costly = cost
        # Outside the handler, whose traceback would keep the failed attempt's tensors alive.
        middle = len(waves) // 2
        return self.encode(waves[:middle]) + self.encode(waves[middle:])

    def _encode_batch(self, waves: Sequence[Wave]) -> list[States]:
        states = self._run(self._network, waves)
        if self.arithmetic.kernels.dtype == torch.float32:
            return states
        # A product can overflow float16 although no layer's output does.
        return [
            each if np.isfinite(each).all() else self._run(self._exact_network, [wave])[0]
            for each, wave in zip(states, waves, strict=True)
        ]

    @torch.no_grad()
    def _run(self, network: Network, waves: Sequence[Wave]) -> list[States]:
        lengths = [len(wave) for wave in waves]
        frames = np.cumsum([self.encoder.frames(length) for length in lengths])
        samples = to_device(torch.from_numpy(np.concatenate(waves)), self.device)
        shape = (frames[-1], len(self._layers), self.encoder.features)
        states = torch.empty(shape, dtype=torch.float16, device=self.device)
        for layer, rows in network(samples.split(lengths), max(self._layers)):
            if layer in self._layers:
                states[:, self._layers.index(layer)] = rows
        states = states.to("cpu", non_blocking=True)  # From a GPU, this is into pinned memory.
        self._wait()
        return np.split(states.numpy(), frames[:-1])

    @cached_property
    def _exact_network(self) -> Network:
        return self._build(FLOAT32)

    @torch.no_grad()
    def _build(self, arithmetic: Arithmetic) -> Network:
        fast, exact = arithmetic.kernels, arithmetic.exact_blocks
        blocks = [fast] * (self.encoder.depth - exact) + [FLOAT32.kernels] * exact
        network = self.encoder.network(self._module, fast, blocks)
        self._wait()  # Other streams will read these weights.
        return network

    def _wait(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.current_stream(self.device).synchronize()
