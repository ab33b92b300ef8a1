"""What every encoder family provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from embstore.ingest.audio import Wave
from embstore.ingest.encoders.checkpoint import Checkpoint
from embstore.ingest.encoders.kernels import Kernels
from embstore.schemas.grid import SAMPLE_RATE, FrameGrid

Network = Callable[[Sequence[Tensor], int], Iterator[Tensor]]
"""Takes waves and the last layer wanted. Yields layers from 0: each wave's frames, end to end."""


class Encoder(ABC):
    """A checkpoint's dimensions, and two ways to run it: the plain one and the fast one."""

    grid: FrameGrid
    depth: int
    """The number of transformer blocks."""
    features: int
    max_samples: int = 30 * SAMPLE_RATE
    """The most that it hears at once."""
    pads: bool = False
    """Whether any audio costs as much as `max_samples`."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = checkpoint

    @abstractmethod
    def load(self) -> Any:
        """The transformers module, on the CPU."""

    @abstractmethod
    def reference(self, module: Any, wave: Wave) -> Tensor:
        """What plain transformers gives for this wave alone, as (frame, layer, feature)."""

    @abstractmethod
    def network(self, module: Any, front: Kernels, blocks: Sequence[Kernels]) -> Network:
        """The fast path, with one arithmetic before the blocks and one for each block."""

    def cost(self, samples: int) -> int:
        """The work of encoding this much audio, in samples."""
        return self.max_samples if self.pads else samples


def stack_layers(output: Any) -> Tensor:
    """A transformers output as (frame, layer, feature).

    Whether `hidden_states[-1]` has been through the final norm depends on the version.
    """
    return torch.stack([*output.hidden_states[:-1], output.last_hidden_state], dim=2)[0]
