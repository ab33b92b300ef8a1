"""What a question needs of a store. It is how `probes` tells `ingest` what to encode."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from embstore.schemas.layers import Layers


@dataclass(frozen=True)
class Planned:
    """The tables that a store will have after an ingest, from which its needs are worked out."""

    utterances: pl.DataFrame
    words: pl.DataFrame
    phones: pl.DataFrame
    sources: pl.DataFrame


@dataclass(frozen=True)
class Need:
    model: str
    """As `ingest --model` takes it."""
    layers: Layers | None
    """None for the layers that a probe takes by default."""
    tokens: pl.DataFrame
    windows: Sequence[str]
