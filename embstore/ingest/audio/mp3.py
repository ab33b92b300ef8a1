"""MP3 on Praat's clock. The format has no length and no index, so its frames are counted."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from embstore.ingest import fingerprints
from embstore.ingest.audio.sound import Mp3Clocks, Sound, Wave, cut_off
from embstore.schemas.errors import InputError

_PRAAT_SKIPS = 625
"""Praat decodes every frame, the encoder's header frame too, and leaves out this many samples."""
_PRAAT_GUARD_BYTES = 8
"""It misses the last frame unless this much follows."""
_DECODER_DELAY = 529
_WARM_UP_FRAMES = 32
"""A frame's data can begin 511 bytes before it."""
_SYNC = re.compile(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]")

_KILOBITS = {
    1152: (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320),
    576: (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160),
}
_VERSIONS = {
    0xFA: (1152, (44_100, 48_000, 32_000)),
    0xF2: (576, (22_050, 24_000, 16_000)),
    0xE2: (576, (11_025, 12_000, 8_000)),
}


class _Kind(NamedTuple):
    rate: int
    frame_samples: int


_FRAMES = {
    bytes([0xFF, code | unchecked, speed << 4 | number << 2 | padded << 1 | private]): (
        _Kind(rate, samples),
        samples * 125 * kilobits // rate + padded,
    )
    for code, (samples, rates) in _VERSIONS.items()
    for speed, kilobits in enumerate(_KILOBITS[samples], 1)
    for number, rate in enumerate(rates)
    for unchecked in (0, 1)
    for padded in (0, 1)
    for private in (0, 1)
}
"""A frame's kind and length in bytes, by its first three bytes."""
_LENGTHS = {
    kind: {start: length for start, (its, length) in _FRAMES.items() if its == kind}
    for kind, _ in set(_FRAMES.values())
}


class _Stream(NamedTuple):
    kind: _Kind
    channels: int
    offsets: Sequence[int]
    clocks: Mp3Clocks


def open_mp3(raw: BinaryIO, head: bytes, path: Path) -> Sound | None:
    """None if the file is something else."""
    if not (head.startswith((b"ID3", b"\0\0\0\0")) or head[:3] in _FRAMES):
        return None
    if (stream := _scan(path, fingerprints.stamp(path))) is None:
        return None
    samples = round(stream.clocks.end * stream.kind.rate)

    def read(first: int, count: int) -> Wave:
        return _decode(raw, stream, first + _PRAAT_SKIPS, count, path.name)

    return Sound(samples, stream.kind.rate, stream.channels, read, stream.clocks)


def _decode(raw: BinaryIO, stream: _Stream, first: int, count: int, name: str) -> Wave:
    import av  # Slow to import, and few corpora need it.

    size, lengths = stream.kind.frame_samples, _LENGTHS[stream.kind]
    lead = max(0, first // size - _WARM_UP_FRAMES)
    offsets = stream.offsets[lead : -(-(first + count) // size)]
    frames = np.zeros((len(offsets), size, stream.channels), np.float32)
    codec = av.CodecContext.create("mp3float", "r")
    assert isinstance(codec, av.AudioCodecContext)
    for number, offset in enumerate(offsets):
        raw.seek(offset)
        start = raw.read(3)
        try:
            for frame in codec.decode(av.Packet(start + raw.read(lengths[start] - 3))):
                frames[number] = frame.to_ndarray().T
        except (av.FFmpegError, KeyError, ValueError) as error:
            if lead + number >= max(1, first // size):  # An encoder's header need not decode.
                time = (lead + number) * size / stream.kind.rate
                raise InputError(f"{name} cannot be decoded at {time:.3f} s.") from error
    return frames.reshape(-1, stream.channels)[first - lead * size :][:count]


@lru_cache(16)
def _scan(path: Path, version: str) -> _Stream | None:
    with path.open("rb", buffering=0) as raw:
        data = raw.read()
    start = _after_tags(data, 0)
    if data.startswith(b"fLaC", start) or (position := _next_frame(data, start)) is None:
        return None
    # A long run of other bytes is another format, in which anything can look like a frame.
    if len(data[start:position].strip(b"\0")) > 4096:
        return None
    kind = _FRAMES[data[position : position + 3]][0]
    lengths, offsets, end = _LENGTHS[kind], [], position
    while position is not None:
        if data[position : position + 3] not in lengths:
            raise InputError(f"{path.name} changes its sample rate on the way. Convert it to WAV.")
        while length := lengths.get(data[position : position + 3]):
            offsets.append(position)
            position += length
        end = position
        position = _next_frame(data, _after_tags(data, end))
    if end > len(data):
        end = offsets.pop()

    rate, size = kind
    channels = 1 if data[offsets[0] + 3] >> 6 == 3 else 2
    samples = len(offsets) * size
    praat_end = samples - _PRAAT_SKIPS - size * (len(data) - end < _PRAAT_GUARD_BYTES)
    skipped, kept = _gapless(data[offsets[0] : offsets[0] + 256], size, channels) or (0, 0)
    if kept > samples + size:
        raise InputError(cut_off(path, kept / rate, (samples - skipped) / rate))
    times = (samples - _PRAAT_SKIPS, praat_end, kept or samples - skipped, skipped - _PRAAT_SKIPS)
    return _Stream(kind, channels, offsets, Mp3Clocks(*(each / rate for each in times)))


def _after_tags(data: bytes, position: int) -> int:
    while data.startswith(b"ID3", position):
        digits = data[position + 6 : position + 10]
        position += 10 + sum(digit << 7 * place for place, digit in enumerate(reversed(digits)))
    return position


def _next_frame(data: bytes, start: int) -> int | None:
    """The first place where three frames follow each other, as they do not by chance."""
    for match in _SYNC.finditer(data, start):
        position = match.start()
        for _ in range(3):
            if (frame := _FRAMES.get(data[position : position + 3])) is None:
                break
            position += frame[1]
        else:
            return match.start()
    return None


def _gapless(frame: bytes, size: int, channels: int) -> tuple[int, int] | None:
    """The samples that libsndfile skips and those that it keeps, if this is a Xing frame."""
    side_information = {1152: (17, 32), 576: (9, 17)}[size][channels - 1]
    tag = frame[4 + side_information :]
    if not tag.startswith((b"Xing", b"Info")):
        return None
    flags = tag[7]
    lame = tag[8 + sum(width for bit, width in enumerate((4, 4, 100, 4)) if flags >> bit & 1) :]
    delay, padding = divmod(int.from_bytes(lame[21:24]), 4096) if any(lame[:1]) else (0, 0)
    frames = int.from_bytes(tag[8:12]) if flags & 1 else 0
    if not frames:  # The encoder wrote to a pipe, and could not go back to fill it in.
        return size, 0
    return size + delay + _DECODER_DELAY, frames * size - delay - max(padding, _DECODER_DELAY)
