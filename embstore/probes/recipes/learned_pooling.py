"""Learned ways from a window's layers and frames to one vector. See docs/descriptors.md."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, Field

from embstore.schemas.errors import InputError, as_invalid_value

Reduction = Literal["mean", "middle", "layers", "frames", "middle frames", "steps"]
"""What is kept of a window once the averages that need no learning are taken."""

LONGEST_STEP = 8
DEFAULT_CHANNELS = 128
_MAX_CHANNELS = 4096


@dataclass(frozen=True)
class Kind:
    reduction: Reduction
    over_layers: str
    over_time: str

    @property
    def attends(self) -> bool:
        return "attention" in (self.over_layers, self.over_time)

    @property
    def weighs_layers(self) -> bool:
        return self.over_layers in ("attention", "weighted")

    @property
    def weighs_time(self) -> bool:
        return self.over_time == "attention"


KINDS = {
    "mean": Kind("mean", "mean", "mean"),
    "middle": Kind("middle", "middle", "mean"),
    "layers": Kind("layers", "attention", "mean"),
    "time": Kind("frames", "mean", "attention"),
    "middle-time": Kind("middle frames", "middle", "attention"),
    "joint": Kind("steps", "attention", "attention"),
    "weighted": Kind("layers", "weighted", "mean"),
}


@dataclass(frozen=True)
class Pooling:
    name: str
    channels: int | None
    """The width of the attention's bottleneck. None where there is no attention."""

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"([a-z-]+)(?::([1-9][0-9]{0,3}))?", text.strip())
        if match and (kind := KINDS.get(match[1])):
            channels = int(match[2] or DEFAULT_CHANNELS)
            if kind.attends and channels <= _MAX_CHANNELS:
                return cls(match[1], channels)
            if not match[2]:
                return cls(match[1], None)
        forms = ", ".join(f"{name}:N" if each.attends else name for name, each in KINDS.items())
        raise InputError(
            f'There is no pooling "{text}". Choose from {forms}, '
            f"with N from 1 to {_MAX_CHANNELS} attention channels."
        )

    @property
    def kind(self) -> Kind:
        return KINDS[self.name]

    @property
    def text(self) -> str:
        return self.name if self.channels is None else f"{self.name}:{self.channels}"


_checked = as_invalid_value()(lambda text: Pooling.parse(text).text)
PoolingText = Annotated[str, AfterValidator(_checked)]
_Poolings = tuple[
    Annotated[str, AfterValidator(lambda text: text if text in KINDS else _checked(text))], ...
]


class Contrast(BaseModel, frozen=True, extra="forbid"):
    """Two sets of poolings whose errors are compared. "time" stands for every "time:N"."""

    title: str
    poolings: _Poolings = Field(min_length=1)
    minus: _Poolings = Field(min_length=1)
    take: Literal["best", "mean"] = "best"
    """Of each set, the one with the lowest development loss, or the mean error of all."""


class Training(BaseModel, frozen=True, extra="forbid"):
    """How a pooling and its head are trained, by Adam."""

    learning_rate: float = Field(default=1e-3, gt=0, le=1)
    batch_size: int = Field(default=32, ge=1)
    patience: int = Field(default=15, ge=1)
    max_epochs: int = Field(default=200, ge=1)
    hidden: tuple[Annotated[int, Field(ge=1, le=2**14)], ...] = (256,)
    """The widths of the head's hidden layers."""
    standardise: bool = True
    """Whether a numeric label is divided by its standard deviation. It is always centred."""
    seeds: int = Field(default=1, ge=1, le=100)


def step_frames(frames: int) -> int:
    """Joint attention sees a long window in means of several frames, or it would copy the store."""
    return next((step for step in (1, 2, 4) if frames <= 32 * step), LONGEST_STEP)


def middle_of[Item](layers: Sequence[Item]) -> Item:
    """Layer 12 of layers 1 to 24."""
    return layers[(len(layers) - 1) // 2]


def is_named(pooling: str, names: Sequence[str]) -> bool:
    return pooling in names or pooling.partition(":")[0] in names
