"""What every encoder provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from importlib import import_module
from typing import Any, Self

from torch import Tensor

from embstore.compute.transfers import to_device
from embstore.ingest.audio import Wave
from embstore.ingest.encoders.checkpoint import Checkpoint
from embstore.ingest.encoders.kernels import Kernels
from embstore.ingest.encoders.spec import ModelSpec
from embstore.schemas.errors import InputError
from embstore.schemas.grid import SAMPLE_RATE, FrameGrid
from embstore.schemas.manifest import Model

Outputs = Iterator[tuple[int, Tensor]]
"""Layers by number, each as (frame, feature) with the waves end to end."""
Network = Callable[[Sequence[Tensor], int], Outputs]
"""Takes waves and the last layer that is wanted."""


class Encoder(ABC):
    """Layers on one frame grid, a plain way to compute them, and perhaps a fast one."""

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

    def network(self, module: Any, front: Kernels, blocks: Sequence[Kernels]) -> Network:
        """The fast path, with one arithmetic before the blocks and one for each block."""
        raise NotImplementedError

    @property
    def has_fast_path(self) -> bool:
        return type(self).network is not Encoder.network

    def recognise(self, stored: Sequence[Model]) -> None:  # noqa: B027
        """Take the identity under which a store has this very model."""

    def convolutions(self) -> Sequence[Encoder]:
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
    """An encoder whose module comes from transformers, and runs its own forward pass by default."""

    examples: Sequence[tuple[str, int, int]] = ()
    """Well-known checkpoints, each with its number of blocks and its width."""
    example_hop = 320
    architecture: str
    """Its class in transformers: `Class`, or `package.Class` if it is not exported."""
    attention = "sdpa"
    prefix = ""
    """A pattern for what its tensors' names begin with in the checkpoint of a whole model."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint = replace(checkpoint, prefix=self.prefix)
        if (rate := self.checkpoint.preprocessing.get("sampling_rate", self.rate)) != self.rate:
            raise InputError(
                f"{checkpoint.spec.base} takes {rate!r} Hz audio, and embstore gives its "
                f"architecture {self.rate} Hz."
            )
        super().__init__(checkpoint.spec, self.checkpoint.model)

    def recognise(self, stored: Sequence[Model]) -> None:
        namesakes = [each for each in stored if each.name == self.model.name]
        if all(each.identity != self.model.identity for each in namesakes):
            known = next(filter(self.checkpoint.is_stored_as, dict.fromkeys(namesakes)), self.model)
            self.model = self.model.replace(identity=known.identity)

    def load(self) -> Any:
        module = self.checkpoint.load(transformers_class(self.architecture), self.attention)
        for part in module.modules():
            if hasattr(part, "cached_sequence_length"):  # Lanes would race for that cache.
                part.forward = partial(_on_a_copy, part)
        return module

    def reference(self, module: Any, wave: Wave) -> dict[int, Tensor]:
        (layers,) = self.padded_batch(module, [wave])
        return layers

    def padded_batch(self, module: Any, waves: Sequence[Wave]) -> list[dict[int, Tensor]]:
        """Run transformers' own forward pass, and keep the frames of the audio."""
        inputs = [self.inputs(wave) for wave in waves]
        batch = {name: _padded([each[name] for each in inputs]) for name in inputs[0]}
        batch = {name: to_device(each, module.device) for name, each in batch.items()}
        layers = self.forward(module, **batch)
        counts = [self.frames(len(wave)) for wave in waves]
        if len(layers) != self.depth + 1 or any(each.shape[1] < max(counts) for each in layers):
            raise InputError(
                f"{self.model.name} does not give the layers and frames that its configuration "
                "promises. Please report this, with the model."
            )
        return [
            {number: layer[row, :count] for number, layer in enumerate(layers)}
            for row, count in enumerate(counts)
        ]

    def inputs(self, wave: Wave, **options: Any) -> dict[str, Tensor]:
        """For a batch of this wave alone."""
        options = {"return_attention_mask": True} | options
        return dict(self.extractor(wave, sampling_rate=self.rate, return_tensors="pt", **options))

    def forward(self, module: Any, **inputs: Tensor) -> Sequence[Tensor]:
        """Every layer, as (wave, frame, feature) with any padding."""
        output = module(**inputs, output_hidden_states=True)
        # Whether `hidden_states[-1]` has been through the final norm depends on the version.
        return [*output.hidden_states[:-1], output.last_hidden_state]

    @cached_property
    def extractor(self) -> Any:
        from transformers.models.auto.feature_extraction_auto import (  # type: ignore[attr-defined]
            FEATURE_EXTRACTOR_MAPPING_NAMES,
        )

        settings = self.checkpoint.preprocessing
        name = settings.get("feature_extractor_type", "")
        if name not in FEATURE_EXTRACTOR_MAPPING_NAMES.values():
            name = FEATURE_EXTRACTOR_MAPPING_NAMES[self.checkpoint.config["model_type"]]
        return transformers_class(name).from_dict(settings | {"dither": 0.0})


def transformers_class(name: str) -> Any:
    package, _, name = name.rpartition(".")
    path = f"transformers.models.{package}.modeling_{package}" if package else "transformers"
    try:
        return getattr(import_module(path), name)
    except (AttributeError, ImportError) as error:
        raise InputError(f"This model needs {name}. Upgrade transformers.") from error


def _on_a_copy(part: Any, *inputs: Tensor) -> Any:
    return type(part).forward(copy(part), *inputs)


def _padded(tensors: Sequence[Tensor]) -> Tensor:
    """One batch, with zeros after the end of each tensor."""
    shape = map(max, zip(*(each.shape[1:] for each in tensors), strict=True))
    batch = tensors[0].new_zeros(len(tensors), *shape)
    for row, (each,) in zip(batch, tensors, strict=True):
        row[tuple(map(slice, each.shape))] = each
    return batch
