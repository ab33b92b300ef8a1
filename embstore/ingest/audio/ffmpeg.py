"""The first sound track of MP4, WebM and whatever else libsndfile cannot read."""

from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import numpy as np

from embstore.ingest import fingerprints
from embstore.ingest.audio.sound import Sound, Wave
from embstore.schemas.errors import InputError

if TYPE_CHECKING:
    from av.container import InputContainer

_FORMATS = "mov,matroska,aac,asf,caf,flac,mp3,ogg,wav"
"""No playlist is among them, which could make FFmpeg open other files."""
_WARM_UP = 4096  # Each block of AAC or Opus overlaps the one before it.


class _Blocks(NamedTuple):
    """What decoding a whole track found. WebM's own times are rounded, and may have gaps."""

    stamps: list[int]
    starts: list[int]
    """Each block's first sample, and the end of the last."""
    rate: int


@contextmanager
def open_container(raw: BinaryIO, path: Path) -> Iterator[Sound]:
    import av  # Slow to import, and few corpora need it.

    def sample_at(stamp: int) -> int:
        if blocks:
            return blocks.starts[bisect_left(blocks.stamps, stamp)]
        return round((stamp - origin) * samples_per_tick)

    def stamp_before(sample: int) -> int:
        if blocks:
            return blocks.stamps[bisect_left(blocks.starts, sample) - 1]
        return int(sample / samples_per_tick) + origin

    def read(first: int, count: int) -> Wave:
        if seeks := first > _WARM_UP:
            file.seek(stamp_before(first - _WARM_UP), stream=stream)
        to_float = av.AudioResampler("fltp")
        waves: list[Wave] = []
        begun = reached = 0
        for frame in file.decode(audio=0):
            if not waves and (seeks or not blocks):
                begun = reached = sample_at(frame.pts or 0)
            waves += [
                np.asarray(each.to_ndarray(), np.float32) for each in to_float.resample(frame)
            ]
            reached += frame.samples
            # Opus shortens the first block after a seek, so the second says where both are.
            if seeks and blocks and len(waves) == 2:
                waves, begun = waves[1:], sample_at(frame.pts or 0)
                reached, seeks = begun + frame.samples, False
            if reached >= first + count:
                break
        if not waves or begun > first:
            raise InputError(f"{path.name} cannot be decoded at {first / rate:.3f} s.")
        return np.concatenate(waves, axis=1).T[first - begun :][:count]

    try:
        with _demuxed(raw) as file:
            if not file.streams.audio:
                raise InputError(f"{path.name} has no audio track.")
            stream = file.streams.audio[0]
            rate, origin = stream.codec_context.sample_rate, stream.start_time or 0
            samples_per_tick = (stream.time_base or 0) * rate
            # Only MP4 has a table of its blocks. The others' lengths are estimates, or missing.
            if "mp4" in file.format.name and stream.duration and samples_per_tick:
                blocks, samples = None, round(stream.duration * samples_per_tick)
            else:
                blocks = _scan(path, fingerprints.stamp(path))
                samples, rate = blocks.starts[-1], blocks.rate
            yield Sound(samples, rate, stream.codec_context.channels, read)
    except av.FFmpegError as error:
        raise InputError(f"{path.name} cannot be decoded: {error.strerror}.") from error


def _demuxed(raw: BinaryIO) -> InputContainer:
    import av

    raw.seek(0)
    return av.open(raw, "r", container_options={"format_whitelist": _FORMATS})


@lru_cache(16)
def _scan(path: Path, version: str) -> _Blocks:
    stamps, starts, rates = [], [0], set()
    with path.open("rb") as raw, _demuxed(raw) as file:
        for frame in file.decode(audio=0):
            stamps.append(frame.pts or 0)
            starts.append(starts[-1] + frame.samples)
            rates.add(frame.sample_rate)
    if len(rates) != 1:
        fault = "changes its sample rate on the way" if rates else "has no sound"
        raise InputError(f"{path.name} cannot be decoded: it {fault}.")
    return _Blocks(stamps, starts, rates.pop())
