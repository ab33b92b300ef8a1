"""Whole shards, written to a private folder for the writer to publish."""

import hashlib
import os
from dataclasses import dataclass
from math import gcd
from pathlib import Path

import numpy as np
import polars as pl

from embstore.schemas.errors import InputError, StoreError
from embstore.schemas.grid import Integers
from embstore.schemas.manifest import FeatureSet
from embstore.schemas.tables import INDEX, SHARDS
from embstore.store.format import layout
from embstore.store.format.chunks import empty_chunks, packed, rows_in, with_crc
from embstore.store.format.precision import Rows, States, are_finite, encode
from embstore.store.write.durable import sync

_BLOCKS_AT_ONCE = 32
"""Few enough that checksums, digest and write all find them in the processor's cache."""


@dataclass(frozen=True)
class StagedParcel:
    """Flushed shards. Positions and offsets count from the parcel's own start."""

    folder: Path
    index: pl.DataFrame
    shards: pl.DataFrame
    rounding: float
    """The most that int8 changed a layer of an utterance, as relative error."""


class Stager:
    """Takes frames in order, and holds only a few of them in memory."""

    def __init__(self, folder: Path, feature_set: FeatureSet) -> None:
        self.frames = 0
        self._rounding = 0.0
        self._folder = folder
        self._set = feature_set
        self._shards: list[tuple[int, int, int, str, str]] = []
        self._blocks_per_shard = feature_set.shard_frames // feature_set.chunk_frames
        blocks = gcd(_BLOCKS_AT_ONCE, self._blocks_per_shard)
        self._chunks = empty_chunks(feature_set, blocks, feature_set.chunks_per_block)
        self._rows = rows_in(feature_set, self._chunks)
        self._room = blocks * feature_set.chunk_frames
        # Of the shard that is being written.
        self._sizes: list[int] = []
        self._digest, self._seal = hashlib.sha256(), ""

    def append(self, states: States) -> None:
        """Raises InputError, and takes nothing, unless every defined value is finite."""
        if np.isinf(states).any() if self._set.has_gaps else not are_finite(states):
            raise InputError("The model gives a value for it that is not finite in float16.")
        rows, error = encode(self._set, states)
        self._rounding = max(self._rounding, error)
        self.append_rows(rows)

    def append_rows(self, rows: Rows) -> None:
        while len(rows):
            filled = self.frames % self._room
            head, rows = rows[: self._room - filled], rows[self._room - filled :]
            self._rows[self._places(filled, filled + len(head))] = head
            self.frames += len(head)
            if self.frames % self._room == 0:
                self._write_blocks(len(self._chunks))
            if self.frames % self._set.shard_frames == 0:
                self._end_shard(self._set.shard_frames)

    def finish(self, index: pl.DataFrame) -> StagedParcel:
        if filled := self.frames % self._room:
            self._rows[self._places(filled, self._room)] = float(layout.fill_value(self._set))
            self._write_blocks(-(-filled // self._set.chunk_frames))
        if rest := self.frames % self._set.shard_frames:
            self._end_shard(rest)
        shards = pl.DataFrame(self._shards, schema=SHARDS, orient="row")
        return StagedParcel(self._folder, index.select(INDEX.names()), shards, self._rounding)

    def _places(self, first: int, stop: int) -> tuple[Integers, Integers]:
        return np.divmod(np.arange(first, stop), self._set.chunk_frames)

    def _write_blocks(self, count: int) -> None:
        data, sizes = packed(self._set, self._chunks[:count])
        self._write(data.data)
        self._sizes += sizes
        self._seal = data[-layout.SEAL_BYTES :].tobytes().hex()

    def _end_shard(self, frames: int) -> None:
        # Zarr marks an absent chunk with every bit set.
        index = np.full((self._blocks_per_shard * self._set.chunks_per_block, 2), -1, "<i8")
        sizes = np.array(self._sizes)
        index[: len(sizes)] = np.stack([sizes.cumsum() - sizes, sizes], axis=1)
        size = self._write(with_crc(index.tobytes()), is_last=True)
        self._shards.append((len(self._shards), frames, size, self._digest.hexdigest(), self._seal))
        self._sizes, self._digest = [], hashlib.sha256()

    def _write(self, data: bytes | memoryview, is_last: bool = False) -> int:
        """Add to the shard, and return its size."""
        path = self._folder / layout.shard_name(len(self._shards))
        self._digest.update(data)
        try:
            if not self._sizes:
                self._folder.mkdir(parents=True, exist_ok=True)
            # A shard that has been swept away must not be begun again from its middle.
            with path.open("r+b" if self._sizes else "xb") as file:
                size = file.seek(0, os.SEEK_END) + file.write(data)
            if is_last:
                sync(path)
        except OSError as error:
            raise StoreError(
                f"A shard cannot be written: {path}: {error.strerror}.\n"
                "If the disk is full, free some space and run the same command again."
            ) from error
        return size
