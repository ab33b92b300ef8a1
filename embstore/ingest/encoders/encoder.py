"""What every encoder provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self

from torch import Tensor

from embstore.ingest.audio import Wave
from embstore.ingest.encoders.checkpoint import Checkpoint
from embstore.ingest.encoders.kernels import Kernels
from embstore.ingest.encoders.spec import ModelSpec
from embstore.schemas.grid import SAMPLE_RATE, FrameGrid
from embstore.schemas.manifest import Model

Outputs = Iterator[tuple[int, Tensor]]
"""Layers by number, each as (frame, feature) with the waves end to end."""
Network = Callable[[Sequence[Tensor], int], Outputs]
"""Takes waves and the last layer that is wanted."""


class Encoder(ABC):
    """Layers on one frame grid, and two ways to compute them: the plain one and the fast one."""

    grid: FrameGrid
    features: int
    rate: int = SAMPLE_RATE
    """Of the waves that it takes. Grids, costs and limits count 16 kHz samples all the same."""
    depth: int = 0
    """The number of transformer blocks."""
    max_samples: int = 30 * SAMPLE_RATE
    """The most that it hears at once."""
    pads: bool = False
    """Whether any audio costs as much as `max_samples`."""
    has_gaps: bool = False
    """Whether it gives NaN for values that are undefined."""
    feature_names: tuple[str, ...] = ()
    by_speaker: bool = False
    """Whether it must be `adapted` to each speaker."""

    def __init__(self, spec: ModelSpec, model: Model) -> None:
        self.spec = spec
        self.model = model

    @abstractmethod
    def load(self) -> Any:
        """The torch module, on the CPU."""

    @abstractmethod
    def reference(self, module: Any, wave: Wave) -> dict[int, Tensor]:
        """The layers of this wave alone, by the plainest means."""

    @abstractmethod
    def network(self, module: Any, front: Kernels, blocks: Sequence[Kernels]) -> Network:
        """The fast path, with one arithmetic before the blocks and one for each block."""

    def convolutions(self) -> Sequence["Encoder"]:
        """An encoder for each convolution that can be stored, since each has its own grid."""
        return []

    def speaker_setting(self, waves: Iterable[Wave]) -> float:
        """What `adapted` takes, from a sample of the speaker's audio."""
        raise NotImplementedError

    def adapted(self, setting: float, rate: int) -> Self:
        """The encoder for such a speaker, in recordings of this sample rate."""
        raise NotImplementedError

    def frames(self, length: int) -> int:
        """How many frames a wave of this length gives."""
        return self.grid.count(length * SAMPLE_RATE // self.rate)

    def cost(self, samples: int) -> int:
        """The work of encoding this much audio, in samples."""
        return self.max_samples if self.pads else samples


class Pretrained(Encoder):
    """An encoder whose module comes from transformers."""

    examples: Sequence[tuple[str, int, int]]
    """Well-known checkpoints, each with its number of blocks and its width."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint.spec, checkpoint.model)
        self.checkpoint = checkpoint

    def plain_layers(self, module: Any, wave: Wave, **inputs: Tensor) -> dict[int, Tensor]:
        """Run transformers' own forward pass, and keep the frames of the audio."""
        on_device = {name: tensor.to(module.device) for name, tensor in inputs.items()}
        output = module(**on_device, output_hidden_states=True)
        # Whether `hidden_states[-1]` has been through the final norm depends on the version.
        layers = [*output.hidden_states[:-1], output.last_hidden_state]
        return {
            number: layer[0, : self.grid.count(len(wave))] for number, layer in enumerate(layers)
        }
