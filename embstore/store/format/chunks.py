"""The bytes of chunks, as the writer and the reader both see them. See docs/format.md."""

from functools import cache
from itertools import accumulate, repeat

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from embstore.schemas.manifest import FeatureSet
from embstore.store.format.layout import CRC_BYTES, blosc_settings
from embstore.store.format.precision import Rows

Bytes = NDArray[np.uint8]
Chunks = NDArray[np.uint8]
"""(block, chunk, byte), each chunk ending in its crc32c. A block is `chunk_frames` rows."""

_CRC_RESIDUE = 0x48674BC7
"""The crc32c of any bytes that end in their own crc32c."""
_CHECKED_AT_ONCE = 64


def empty_chunks(feature_set: FeatureSet, blocks: int, per_block: int) -> Chunks:
    size = feature_set.chunk_frames * feature_set.chunk_depth * feature_set.layer_bytes
    return np.empty((blocks, per_block, size + CRC_BYTES), np.uint8)


def rows_in(feature_set: FeatureSet, chunks: Chunks) -> Rows:
    """A view as (block, frame, layer, feature)."""
    shape = (feature_set.chunk_frames, feature_set.chunk_depth, feature_set.width)
    values = chunks[..., :-CRC_BYTES].view(feature_set.precision).reshape(*chunks.shape[:2], *shape)
    return values[:, 0] if feature_set.chunk_layers is None else values[..., 0, :].swapaxes(1, 2)


def packed(feature_set: FeatureSet, chunks: Chunks) -> tuple[Bytes, list[int]]:
    """As they go into a shard, and the size of each."""
    flat = chunks.reshape(-1, chunks.shape[-1])
    if not feature_set.compressed:
        sums = np.fromiter(map(google_crc32c.value, flat[:, :-CRC_BYTES]), "<u4", len(flat))
        flat[:, -CRC_BYTES:] = sums[:, None].view(np.uint8)
        return flat.ravel(), [flat.shape[1]] * len(flat)
    from numcodecs import Blosc

    settings = blosc_settings(feature_set)
    codec = Blosc(settings["cname"], settings["clevel"], Blosc.SHUFFLE)
    small = [with_crc(codec.encode(each[:-CRC_BYTES].view(feature_set.precision))) for each in flat]
    return np.frombuffer(b"".join(small), np.uint8), list(map(len, small))


def decompress(stored: Bytes, chunk: Bytes) -> None:
    from numcodecs import Blosc

    Blosc().decode(stored[:-CRC_BYTES], chunk[:-CRC_BYTES])


def with_crc(data: bytes) -> bytes:
    crc: int = google_crc32c.value(data)
    return data + crc.to_bytes(CRC_BYTES, "little")


def is_sound(data: Bytes) -> bool:
    """Whether it ends in its own crc32c."""
    return bool(google_crc32c.value(data) == _CRC_RESIDUE)


def are_sound(chunks: Bytes) -> bool:
    """Likewise for each row, with one call for many."""
    residues = _residues(chunks.shape[1])
    runs = (chunks[at : at + _CHECKED_AT_ONCE] for at in range(0, len(chunks), _CHECKED_AT_ONCE))
    return all(google_crc32c.value(run.ravel()) == residues[len(run)] for run in runs)


@cache
def _residues(size: int) -> list[int]:
    """A CRC is linear, so for sound chunks end to end it follows from their size and number."""
    chunks = repeat(with_crc(bytes(size - CRC_BYTES)), _CHECKED_AT_ONCE)
    return list(accumulate(chunks, google_crc32c.extend, initial=0))
