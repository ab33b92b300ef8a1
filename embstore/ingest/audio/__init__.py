"""Audio files as mono samples on Praat's clock. A file's content chooses its decoder."""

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
_MARGIN_SECONDS = 0.5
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


def length_at(rate: int, samples: int) -> int:
    """The length at this rate of so many 16 kHz samples."""
    return -(-samples * rate // SAMPLE_RATE)


def read_span(
    path: Path, start: int, stop: int, channel: int | None = None, rate: int = SAMPLE_RATE
) -> Wave:
    """The samples that resampling the whole file to `rate` would put in [start, stop).

    The bounds are 16 kHz samples, whatever the rate.
    """
    length, start = length_at(rate, stop - start), start * rate // SAMPLE_RATE
    margin = round(_MARGIN_SECONDS * rate)
    with _open(path) as sound:
        own = sound.rate
        # Begin on a sample that both rates have, or every frame would shift by a fraction.
        step = rate // gcd(own, rate)
        lead = max(0, start - margin) // step * step
        first = lead * own // rate
        wanted = (start + length + margin) * own // rate - first
        channels = sound.read(first, max(0, min(wanted, sound.samples - first)))
    wave = _mix(channels, path.name) if channel is None else channels[:, channel]
    if own != rate:
        wave = soxr.resample(wave, own, rate)
    span: Wave = wave[start - lead :][:length]
    # The last sample of a file can be lost to rounding between the rates.
    if len(span) < length - length_at(rate, 1):
        ends = (lead + len(wave)) / rate
        raise InputError(f"{path.name} is cut short: its audio ends at {ends:.3f} s.")
    if not np.isfinite(span).all():
        raise InputError(f"{path.name} has samples that are not numbers.")
    return np.pad(span, (0, length - len(span)))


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
