"""Audio files as mono 16 kHz samples on Praat's clock. A file's content chooses its decoder."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import gcd
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr

from embstore.ingest.audio.ffmpeg import open_container
from embstore.ingest.audio.libsndfile import open_plain
from embstore.ingest.audio.mp3 import open_mp3
from embstore.ingest.audio.sound import Mp3Clocks, Sound
from embstore.ingest.audio.sound import Wave as Wave
from embstore.schemas.errors import InputError
from embstore.schemas.grid import SAMPLE_RATE

# Audio read on each side of a span, so that the decoder and the resampler have settled.
_MARGIN_SAMPLES = SAMPLE_RATE // 2
_LEAST_MIXED_POWER = 0.05
"""The share of the channels' power that their mix must keep. Two unrelated ones keep half."""


class Header(NamedTuple):
    seconds: float
    rate: int
    channels: int
    mp3: Mp3Clocks | None


def header(path: Path) -> Header:
    with _open(path) as sound:
        return Header(sound.samples / sound.rate, sound.rate, sound.channels, sound.mp3)


def duration(path: Path) -> float:
    """In seconds, as Praat has it: where a TextGrid of this file ends."""
    found = header(path)
    return found.mp3.praat_end if found.mp3 else found.seconds


def read_span(path: Path, start: int, stop: int, channel: int | None = None) -> Wave:
    """The samples that resampling the whole file would put in [start, stop)."""
    with _open(path) as sound:
        rate = sound.rate
        # Begin on a sample that both rates have, or every frame would shift by a fraction.
        step = SAMPLE_RATE // gcd(rate, SAMPLE_RATE)
        lead = max(0, start - _MARGIN_SAMPLES) // step * step
        first = lead * rate // SAMPLE_RATE
        wanted = (stop + _MARGIN_SAMPLES) * rate // SAMPLE_RATE - first
        channels = sound.read(first, max(0, min(wanted, sound.samples - first)))
    wave = _mix(channels, path.name) if channel is None else channels[:, channel]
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


def _mix(channels: Wave, name: str) -> Wave:
    mix: Wave = channels.mean(axis=1)
    if channels.shape[1] > 1 and len(mix):
        powers = [channel.var() for channel in channels.T]
        # Among many silent channels the mix is faint too, and nothing has cancelled.
        if mix.var() < 2 * _LEAST_MIXED_POWER * sum(powers) / len(powers) ** 2:
            raise InputError(
                f"The channels of {name} cancel when they are mixed, as they do if one is "
                "inverted. Choose one with --channel 1 or --channel 2."
            )
    return mix


@contextmanager
def _open(path: Path) -> Iterator[Sound]:
    try:
        # Opened here because libsndfile reports every such failure as "System error".
        with path.open("rb", buffering=0) as raw:
            head = raw.read(1024)
            if sound := open_mp3(raw, head, path) or open_plain(raw, head, path):
                yield sound
            else:
                with open_container(raw, path) as sound:
                    yield sound
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise InputError(f"{path.name} cannot be read: {cause}.") from error
