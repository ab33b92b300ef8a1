"""A corpus in memory: the tables that a store will hold, and where the audio is."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import polars as pl

from embstore.schemas.tables import INTERVALS

OVERRUN_SECONDS = 0.05
"""How far an annotation may pass the end of its audio. Aligners and codecs differ by this much."""

AUDIO = pl.Schema({"path": pl.String, "channel": pl.Int64, "speaker_from_folder": pl.Boolean})


class Failure(NamedTuple):
    """A file or a row that could not be read."""

    item: str
    cause: str
    audio: Path | None = None


@dataclass(frozen=True)
class Corpus:
    root: Path
    """The folder or table that the user named."""
    utterances: pl.DataFrame
    audio: pl.DataFrame
    """A row for each row of `utterances`. No channel means all of them, mixed down."""
    words: pl.DataFrame = field(default_factory=INTERVALS.to_frame)
    phones: pl.DataFrame = field(default_factory=INTERVALS.to_frame)
    failures: list[Failure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What the user should know before trusting the tables."""
