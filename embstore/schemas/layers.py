"""Layers, and lists of them as users write them."""

import re
from collections.abc import Iterable
from itertools import groupby

from embstore.schemas.errors import InputError

Layer = int | str
"""A transformer layer's number, or a convolution's name such as "conv0"."""
Layers = Layer | Iterable[Layer]
"""`"1-4,9"`, `"conv0-conv6"`, `9` or `[1, 9]`."""

_CONVOLUTION = "conv"
_RANGE = re.compile(rf"({_CONVOLUTION})?(\d{{1,3}})(?:-(?(1)(?:{_CONVOLUTION})?)(\d{{1,3}}))?")


def convolution(number: int) -> str:
    return f"{_CONVOLUTION}{number}"


def layer_number(layer: Layer) -> int:
    """Its place among the layers of its kind."""
    return int(layer.removeprefix(_CONVOLUTION)) if isinstance(layer, str) else layer


def sort_layers(layers: Iterable[Layer]) -> list[Layer]:
    """In the order in which a model computes them."""
    return sorted(layers, key=lambda layer: (not isinstance(layer, str), layer_number(layer)))


def parse_layers(layers: Layers) -> tuple[Layer, ...]:
    """Return the layers in the order given, each once."""
    items = layers if isinstance(layers, Iterable) and not isinstance(layers, str) else [layers]
    chosen = [layer for item in items for text in str(item).split(",") for layer in _range(text)]
    if not chosen:
        raise InputError("The list of layers is empty.")
    return tuple(dict.fromkeys(chosen))


def format_layers(layers: Iterable[Layer]) -> str:
    """The shortest text that `parse_layers` reads as these layers, sorted."""
    runs = groupby(
        enumerate(sort_layers(layers)),
        key=lambda pair: (isinstance(pair[1], str), layer_number(pair[1]) - pair[0]),
    )
    spans = ([layer for _, layer in run] for _, run in runs)
    return ",".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)


def _range(text: str) -> list[Layer]:
    match = _RANGE.fullmatch(text.strip())
    numbers = range(int(match[2]), int(match[3] or match[2]) + 1) if match else None
    if not match or not numbers:
        raise InputError(f'"{text}" names no layers. Write them like 9, 0,6,10-12 or conv0-conv6.')
    return [convolution(number) if match[1] else number for number in numbers]
