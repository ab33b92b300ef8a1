"""Checked chunks out of Zarr shards.

tensorstore writes them. Reading them by byte range here takes an eighth of its processor time, and
lets one request fetch both a shard's seal and its index.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import google_crc32c
import numpy as np
from numpy.typing import NDArray

from embstore.schemas.manifest import FeatureSet
from embstore.store.backends.storage import Storage
from embstore.store.format import layout
from embstore.store.format.precision import Rows

_CRC_BYTES = 4
_CRC_RESIDUE = 0x48674BC7
"""The crc32c of any bytes that end in their own crc32c."""

_Bytes = NDArray[np.uint8]


class Shard(NamedTuple):
    """As a set's table of shards records it."""

    frames: int
    bytes: int
    seal: str


@dataclass
class _Stretch:
    """Chunks that lie end to end in a shard, and so take one read."""

    path: str
    start: int
    stop: int
    sizes: list[int]


@dataclass(frozen=True)
class ChunkReader:
    files: Storage
    feature_set: FeatureSet
    shards: Mapping[int, Shard]

    def read(self, numbers: Sequence[int]) -> Iterator[Rows]:
        """The chunks with these numbers, which count from the start of the array."""
        stretches = self._locate(numbers)
        ranges = [(each.path, each.start, each.stop - each.start) for each in stretches]
        for stretch, data in zip(stretches, self.files.read_ranges(ranges), strict=True):
            rest = self._whole(stretch.path, data, stretch.stop - stretch.start)
            for size in stretch.sizes:
                chunk, rest = rest[:size], rest[size:]
                yield self._decode(self._checked(stretch.path, chunk))

    def _locate(self, numbers: Sequence[int]) -> list[_Stretch]:
        per_shard = self.feature_set.shard_frames // self.feature_set.chunk_frames
        indexes = self._indexes(sorted({number // per_shard for number in numbers}))
        stretches: list[_Stretch] = []
        for number in numbers:
            position, entry = divmod(number, per_shard)
            path, index = indexes[position]
            start, size = index[entry].tolist()
            if start + size > self.shards[position].bytes:  # Which is how an absent one is marked.
                raise self.files.damage(path, "damaged")
            if not stretches or (stretches[-1].path, stretches[-1].stop) != (path, start):
                stretches.append(_Stretch(path, start, start, []))
            stretches[-1].stop += size
            stretches[-1].sizes.append(size)
        return stretches

    def _indexes(self, positions: Sequence[int]) -> dict[int, tuple[str, NDArray[np.uint64]]]:
        """Each shard's path, and the first byte and the size of each of its chunks."""
        ranges = []
        for position in positions:
            size = self.shards[position].bytes
            start = layout.seal_offset(self.feature_set, size)
            ranges.append((layout.shard_path(self.feature_set, position), start, size - start))
        indexes = {}
        found = self.files.read_ranges(ranges)
        for position, (path, _, size), data in zip(positions, ranges, found, strict=True):
            seal, index = np.split(self._whole(path, data, size), [layout.SEAL_BYTES])
            # Checksums pass in a shard that is whole but in the wrong place. Its seal does not.
            if seal.tobytes().hex() != self.shards[position].seal:
                raise self.files.damage(path, "damaged")
            indexes[position] = path, self._checked(path, index).view("<u8").reshape(-1, 2)
        return indexes

    def _whole(self, path: str, data: bytes | None, size: int) -> _Bytes:
        if data is None or len(data) != size:
            raise self.files.damage(path, "missing" if data is None else "damaged")
        return np.frombuffer(data, np.uint8)

    def _checked(self, path: str, data: _Bytes) -> _Bytes:
        if google_crc32c.value(data) != _CRC_RESIDUE:
            raise self.files.damage(path, "damaged")
        return data[:-_CRC_BYTES]

    def _decode(self, data: _Bytes) -> Rows:
        each = self.feature_set
        if each.compressed:
            from numcodecs import Blosc

            data = Blosc().decode(data, np.empty(each.chunk_frames * each.frame_bytes, np.uint8))
        return data.view(each.precision).reshape(each.chunk_frames, len(each.layers), each.width)
