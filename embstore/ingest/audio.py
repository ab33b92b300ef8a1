"""Audio files as mono 16 kHz samples on the recording's clock."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import gcd
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from embstore.schemas.errors import InputError
from embstore.schemas.grid import SAMPLE_RATE

AUDIO_SUFFIXES = frozenset(
    {".aif", ".aiff", ".flac", ".m4a", ".mp3", ".ogg", ".opus", ".sph", ".wav"}
)

Wave = NDArray[np.float32]

# Audio read on each side of a span, so that the decoder and the resampler have settled.
_MARGIN_SAMPLES = SAMPLE_RATE // 2


def duration(path: Path) -> float:
    """In seconds, from the file's header."""
    with _open(path) as file:
        return float(file.frames / file.samplerate)


def read_span(path: Path, start: int, stop: int, channel: int | None = None) -> Wave:
    """The samples that resampling the whole file would put in [start, stop)."""
    with _open(path) as file:
        rate = file.samplerate
        # Begin on a sample that both rates have, or every frame would shift by a fraction.
        step = SAMPLE_RATE // gcd(rate, SAMPLE_RATE)
        lead = max(0, start - _MARGIN_SAMPLES) // step * step
        first = lead * rate // SAMPLE_RATE
        wanted = (stop + _MARGIN_SAMPLES) * rate // SAMPLE_RATE - first
        if first:
            file.seek(first)
        channels = file.read(min(wanted, file.frames - first), dtype="float32", always_2d=True)
    wave = channels.mean(axis=1) if channel is None else channels[:, channel]
    if rate != SAMPLE_RATE:
        wave = soxr.resample(wave, rate, SAMPLE_RATE)
    span: Wave = wave[start - lead : stop - lead]
    # The last sample of a file can be lost to rounding between the rates.
    if len(span) < stop - start - 1:
        ends = (lead + len(wave)) / SAMPLE_RATE
        raise InputError(f"{path.name} is cut short: its audio ends at {ends:.3f} s.")
    if not np.isfinite(span).all():
        raise InputError(f"{path.name} has samples that are not numbers.")
    return np.pad(span, (0, stop - start - len(span)))


@contextmanager
def _open(path: Path) -> Iterator[soundfile.SoundFile]:
    try:
        # Opened here because libsndfile reports every such failure as "System error".
        with path.open("rb") as raw, soundfile.SoundFile(raw.fileno(), closefd=False) as file:
            yield file
    except OSError as error:
        raise InputError(f"{path.name} cannot be read: {error.strerror}.") from error
    except soundfile.LibsndfileError as error:
        raise InputError(f"{path.name} cannot be decoded: {error.error_string}") from error
