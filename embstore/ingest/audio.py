"""Audio files as mono 16 kHz samples on the recording's clock."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import lru_cache
from math import gcd
from pathlib import Path
from typing import BinaryIO, NamedTuple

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
_FAR_SAMPLES = 30 * SAMPLE_RATE
_AAC_WARM_UP = 4096  # Each block of AAC overlaps the one before it.


class Header(NamedTuple):
    seconds: float
    rate: int
    channels: int


class _Sound(NamedTuple):
    frames: int
    rate: int
    channels: int
    read: Callable[[int, int], Wave]
    """Takes the first frame and a count, and gives an array (frame, channel)."""


def header(path: Path) -> Header:
    with _open(path) as sound:
        return Header(sound.frames / sound.rate, sound.rate, sound.channels)


def duration(path: Path) -> float:
    """In seconds, from the file's header."""
    return header(path).seconds


def read_span(path: Path, start: int, stop: int, channel: int | None = None) -> Wave:
    """The samples that resampling the whole file would put in [start, stop)."""
    with _open(path, seeking=start > _FAR_SAMPLES) as sound:
        rate = sound.rate
        # Begin on a sample that both rates have, or every frame would shift by a fraction.
        step = SAMPLE_RATE // gcd(rate, SAMPLE_RATE)
        lead = max(0, start - _MARGIN_SAMPLES) // step * step
        first = lead * rate // SAMPLE_RATE
        wanted = (stop + _MARGIN_SAMPLES) * rate // SAMPLE_RATE - first
        channels = sound.read(first, max(0, min(wanted, sound.frames - first)))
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
def _open(path: Path, *, seeking: bool = False) -> Iterator[_Sound]:
    suffix = path.suffix.lower()
    try:
        # Opened here because libsndfile reports every such failure as "System error".
        with path.open("rb") as raw:
            if suffix == ".m4a":
                decoder = _with_ffmpeg(raw, path.name)
            else:
                decoder = _with_libsndfile(raw, path, keep=seeking and suffix == ".mp3")
            with decoder as sound:
                yield sound
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise InputError(f"{path.name} cannot be read: {cause}.") from error


@contextmanager
def _with_libsndfile(raw: BinaryIO, path: Path, *, keep: bool) -> Iterator[_Sound]:
    def read(first: int, count: int) -> Wave:
        if first:
            file.seek(first)
        samples: Wave = file.read(count, dtype="float32", always_2d=True)
        return samples

    try:
        if keep:
            status = os.fstat(raw.fileno())
            version = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            opened = nullcontext(_kept_open(path, version, os.getpid(), threading.get_ident()))
        else:
            opened = soundfile.SoundFile(raw.fileno(), closefd=False)
        with opened as file:
            yield _Sound(file.frames, file.samplerate, file.channels, read)
    except soundfile.LibsndfileError as error:
        raw.seek(0)
        shortened = b"embedded-shorten" in raw.read(1024)
        cause = "it is compressed with Shorten. Convert it with sph2pipe -f wav."
        raise InputError(
            f"{path.name} cannot be decoded: {cause if shortened else error.error_string}"
        ) from error


@lru_cache(64)
def _kept_open(path: Path, *version_and_owner: object) -> soundfile.SoundFile:
    """An MP3 file has no index, so a new handle would scan all that precedes each span."""
    return soundfile.SoundFile(path)


@contextmanager
def _with_ffmpeg(raw: BinaryIO, name: str) -> Iterator[_Sound]:
    import av  # Slow to import, and few corpora need it.

    def read(first: int, count: int) -> Wave:
        if first:
            file.seek(int((first - _AAC_WARM_UP) / frames_per_tick) + origin, stream=stream)
        to_float = av.AudioResampler("fltp")
        blocks: list[Wave] = []
        begun = reached = first
        for frame in file.decode(audio=0):
            if not blocks:
                begun = reached = round(((frame.pts or 0) - origin) * frames_per_tick)
            blocks += [
                np.asarray(each.to_ndarray(), np.float32) for each in to_float.resample(frame)
            ]
            reached += frame.samples
            if reached >= first + count:
                break
        if not blocks or begun > first:
            raise InputError(f"{name} cannot be decoded at {first / codec.sample_rate:.3f} s.")
        return np.concatenate(blocks, axis=1).T[first - begun :][:count]

    try:
        # With the format named, a playlist under this suffix cannot make FFmpeg open other files.
        with av.open(raw, "r", format="mp4") as file:
            if not file.streams.audio:
                raise InputError(f"{name} has no audio track.")
            stream = file.streams.audio[0]
            codec = stream.codec_context
            if not (stream.duration and stream.time_base and codec.sample_rate):
                raise InputError(f"{name} does not say how long it is. Convert it to WAV.")
            frames_per_tick, origin = stream.time_base * codec.sample_rate, stream.start_time or 0
            yield _Sound(
                round(stream.duration * frames_per_tick), codec.sample_rate, codec.channels, read
            )
    except av.FFmpegError as error:
        raise InputError(f"{name} cannot be decoded: {error.strerror}.") from error
