"""WAV, FLAC, Ogg, AIFF and SPHERE. libsndfile takes any length for right, so it is checked here."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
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


@contextmanager
def open_plain(raw: BinaryIO, head: bytes, path: Path) -> Iterator[Sound | None]:
    """None if libsndfile does not know the format, or cannot tell the length."""

    def read(first: int, count: int) -> Wave:
        try:
            if first:
                file.seek(first)
            samples: Wave = file.read(count, dtype="float32", always_2d=True)
        except soundfile.LibsndfileError as error:
            raise InputError(f"{path.name} cannot be decoded: {error.error_string}") from error
        return samples

    if b"embedded-shorten" in head:
        raise InputError(
            f"{path.name} cannot be decoded: it is compressed with Shorten. "
            "Convert it with sph2pipe -f wav."
        )
    share = _share_held(raw, head, path) if head[:4] in _CHUNKED else 1.0
    raw.seek(0)
    try:
        file = soundfile.SoundFile(raw.fileno(), closefd=False)
    except soundfile.LibsndfileError:
        file = None
    if file is None:
        yield None
        return
    with file:
        held = file.frames / file.samplerate
        stated = head.startswith(b"NIST") and re.search(rb"sample_count -i (\d+)", head)
        promised = int(stated[1]) / file.samplerate if stated else held / share
        # Switchboard's SPHERE files count the samples of both channels.
        if promised > held and not (stated and promised == held * file.channels):
            raise InputError(cut_off(path, promised, held))
        is_estimate = file.frames == _UNKNOWN_SAMPLES or file.format == "MP3"
        yield None if is_estimate else Sound(file.frames, file.samplerate, file.channels, read)


def estimated_duration(path: Path) -> float:
    """What programs on libsndfile take for the length of an MP3 that does not state its own."""
    try:
        return float(soundfile.info(path).duration)
    except soundfile.LibsndfileError:
        return 0.0


def _share_held(raw: BinaryIO, head: bytes, path: Path) -> float:
    """How much the file has of the sound that its header promises."""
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
            return 1.0
        position += size + size % 2
    if any(size in sizes for sizes in _OPEN_ENDED):
        return 1.0
    if (tail := end - position - size) < -_SLACK_BYTES:
        if end == position:
            raise InputError(f"{path.name} is cut off after its header. Copy it again.")
        return (end - position) / size
    if tail <= _TAIL_BYTES:
        return 1.0
    raw.seek(position + size)
    if not _is_chunk(raw.read(16), tail, order):
        raise InputError(
            f"The header of {path.name} counts {size:,} bytes of sound, and {size + tail:,} follow "
            "it, as when a recorder is stopped before it has closed the file. Mend it with: "
            "ffmpeg -ignore_length 1 -i OLD.wav NEW.wav"
        )
    return 1.0


def _is_name(name: bytes) -> bool:
    return len(name) == 4 and name.isascii() and name.decode().isprintable()


def _is_chunk(data: bytes, room: int, order: Literal["little", "big"]) -> bool:
    """Whether a tag or a chunk starts here, perhaps after a byte of padding."""
    return any(
        each.startswith((b"ID3", b"APETAGEX"))
        or (_is_name(each[:4]) and int.from_bytes(each[4:8], order) <= room)
        for each in (data, data[1:])
    )
