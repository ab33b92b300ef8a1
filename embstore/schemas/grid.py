"""The clock: seconds, 16 kHz samples and frames."""

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel

SAMPLE_RATE = 16_000

Integers = NDArray[np.int64]


def to_samples(seconds: pl.Expr) -> pl.Expr:
    """Round to the nearest sample. No time is rounded anywhere else."""
    return (seconds * SAMPLE_RATE).round().cast(pl.Int64)


class FrameGrid(BaseModel, frozen=True):
    """Where an encoder's frames lie, in samples from the start of an utterance."""

    hop: int
    first_centre: float
    """A whole or half number."""
    min_samples: int
    """The shortest audio that gives a frame."""

    def count(self, samples: int) -> int:
        """How many frames this much audio gives."""
        return int(self.counts(np.asarray(samples)))

    def counts(self, samples: Integers) -> Integers:
        return np.maximum(0, (samples - self.min_samples) // self.hop + 1)

    def times(self, start_sample: int, frames: int) -> NDArray[np.float64]:
        """The centres of an utterance's frames, in seconds on the recording's clock."""
        return (start_sample + self.first_centre + self.hop * np.arange(frames)) / SAMPLE_RATE
