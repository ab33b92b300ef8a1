"""What every decoder gives."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Wave = NDArray[np.float32]


class Mp3Clocks(NamedTuple):
    """Decoders disagree on where an MP3 starts and ends. All are in seconds."""

    end: float
    """Of all that decodes, on Praat's clock. Praat itself may stop a frame earlier."""
    praat_end: float
    libsndfile_end: float
    lag: float
    """How much later a sound comes in Praat than in libsndfile."""


class Sound(NamedTuple):
    samples: int
    rate: int
    channels: int
    read: Callable[[int, int], Wave]
    """Takes the first sample and a count, and gives an array (sample, channel)."""
    mp3: Mp3Clocks | None = None


def cut_off(path: Path, promised: float, held: float) -> str:
    return (
        f"{path.name} is cut off: its header promises {promised:.3f} s, and it holds "
        f"{held:.3f} s. Copy it again, or save what is left of it from an audio editor."
    )
