"""WAV, FLAC, Ogg, AIFF and SPHERE. libsndfile takes any length for right, so it is checked here."""

import os
import re
import struct
from pathlib import Path
from typing import BinaryIO, Literal

import soundfile

from embstore.ingest.audio.sound import Sound, Wave, cut_off
from embstore.schemas.errors import InputError

_UNKNOWN_SAMPLES = 2**63 - 1
_OPEN_ENDED = (range(2**31 - 2**16, 2**31 + 2**16), range(2**32 - 2**16, 2**32))
"""The sizes with which programs that write to a pipe say "up to the end of the file"."""
_CHUNKED: dict[bytes, tuple[Literal["little", "big"], bytes]] = {
    b"RIFF": ("little", b"data"),
    b"FORM": ("big", b"SSND"),
}
_SLACK_BYTES = 64  # Some writers count the header into the size of the sound.
_TAIL_BYTES = 1024  # Others fill up the last block.


def open_plain(raw: BinaryIO, head: bytes, path: Path) -> Sound | None:
    """None if libsndfile does not know the format, or cannot tell the length."""

    def read(first: int, count: int) -> Wave:
        try:
            with _opened(raw) as file:
                if first:
                    file.seek(first)
                samples: Wave = file.read(count, dtype="float32", always_2d=True)
        except soundfile.LibsndfileError as error:
            raise InputError(f"{path.name} cannot be decoded: {error.error_string}") from error
        return samples

    if head.startswith(b"NIST") and b"embedded-shorten" in head:
        raise InputError(
            f"{path.name} cannot be decoded: it is compressed with Shorten. "
            "Convert it with sph2pipe -f wav."
        )
    stated, size = _sizes(raw, head, path) if head[:4] in _CHUNKED else (0, 0)
    if not (shape := _uncompressed_wav(head, size) or _shape(raw)):
        return None
    samples, rate, channels = shape
    promised = samples * stated / size if size else samples
    if counted := head.startswith(b"NIST") and re.search(rb"sample_count -i (\d+)", head):
        # Some SPHERE files count the samples of both channels.
        promised = samples if int(counted[1]) == samples * channels else int(counted[1])
    if promised > samples:
        raise InputError(cut_off(path, promised / rate, samples / rate))
    return Sound(samples, rate, channels, read)


def _opened(raw: BinaryIO) -> soundfile.SoundFile:
    raw.seek(0)
    return soundfile.SoundFile(raw.fileno(), closefd=False)


def _shape(raw: BinaryIO) -> tuple[int, int, int] | None:
    """Samples, rate and channels."""
    try:
        with _opened(raw) as file:
            is_estimate = file.frames == _UNKNOWN_SAMPLES or file.format == "MP3"
            return None if is_estimate else (file.frames, file.samplerate, file.channels)
    except soundfile.LibsndfileError:
        return None


def _uncompressed_wav(head: bytes, size: int) -> tuple[int, int, int] | None:
    """As `_shape`, whose call would take a third of the time that reading a corpus does."""
    if not (size and head.startswith(b"WAVEfmt ", 8) and len(head) > 36):
        return None
    coding, channels, rate, _, block, bits = struct.unpack_from("<HHIIHH", head, 20)
    is_plain = coding in (1, 3) and rate and 0 < 8 * block == channels * bits
    return (size // block, rate, channels) if is_plain else None


def estimated_duration(path: Path) -> float:
    """What programs on libsndfile take for the length of an MP3 that does not state its own."""
    try:
        return float(soundfile.info(path).duration)
    except soundfile.LibsndfileError:
        return 0.0


def _sizes(raw: BinaryIO, head: bytes, path: Path) -> tuple[int, int]:
    """The bytes of sound that the header promises and that the file holds, or zeros if unknown."""
    order, wanted = _CHUNKED[head[:4]]
    position, end = 12, os.fstat(raw.fileno()).st_size
    while True:
        chunk = head[position : position + 8]
        if len(chunk) < 8:
            raw.seek(position)
            chunk = raw.read(8)
        name, size = chunk[:4], int.from_bytes(chunk[4:], order)
        position += 8
        if name == wanted:
            break
        if not _is_name(name):
            return 0, 0
        position += size + size % 2
    if any(size in sizes for sizes in _OPEN_ENDED):
        return 0, 0
    if (tail := end - position - size) < -_SLACK_BYTES:
        if end == position:
            raise InputError(f"{path.name} is cut off after its header. Copy it again.")
        return size, end - position
    if tail < 0:
        return 0, 0
    if tail <= _TAIL_BYTES:
        return size, size
    raw.seek(position + size)
    if not _is_chunk(raw.read(16), tail, order):
        raise InputError(
            f"The header of {path.name} counts {size:,} bytes of sound, and {size + tail:,} follow "
            "it, as when a recorder is stopped before it has closed the file. Mend it with: "
            "ffmpeg -ignore_length 1 -i OLD.wav NEW.wav"
        )
    return size, size


def _is_name(name: bytes) -> bool:
    return len(name) == 4 and name.isascii() and name.decode().isprintable()


def _is_chunk(data: bytes, room: int, order: Literal["little", "big"]) -> bool:
    """Whether a tag or a chunk starts here, perhaps after a byte of padding."""
    return any(
        each.startswith((b"ID3", b"APETAGEX"))
        or (_is_name(each[:4]) and int.from_bytes(each[4:8], order) <= room)
        for each in (data, data[1:])
    )
