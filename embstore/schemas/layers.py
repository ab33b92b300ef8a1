"""Lists of layers, as users write them."""

import re
from collections.abc import Iterable
from itertools import groupby

from embstore.schemas.errors import InputError

Layers = str | int | Iterable[int]
"""`"1-4,9"`, `9` or `[1, 9]`."""


def parse_layers(layers: Layers) -> tuple[int, ...]:
    """Return the layers in the order given, each once."""
    if isinstance(layers, str):
        chosen = [layer for item in layers.split(",") for layer in _parse_range(item)]
    else:
        chosen = list(layers) if isinstance(layers, Iterable) else [layers]
    if not chosen:
        raise InputError("The list of layers is empty.")
    return tuple(dict.fromkeys(chosen))


def format_layers(layers: Iterable[int]) -> str:
    """The shortest text that `parse_layers` reads as these layers, sorted."""
    runs = groupby(enumerate(sorted(layers)), key=lambda pair: pair[1] - pair[0])
    spans = ([layer for _, layer in run] for _, run in runs)
    return ",".join(f"{span[0]}-{span[-1]}" if span[1:] else str(span[0]) for span in spans)


def _parse_range(text: str) -> range:
    match = re.fullmatch(r"(\d{1,3})(?:-(\d{1,3}))?", text.strip())
    layers = range(int(match[1]), int(match[2] or match[1]) + 1) if match else None
    if not layers:
        raise InputError(f'"{text}" names no layers. Write them like 9, 1-12 or 0,6,10-12.')
    return layers
