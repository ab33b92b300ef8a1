"""Whole shards, written to a private folder for the writer to publish."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from embstore.schemas.errors import InputError, StoreError
from embstore.schemas.manifest import FeatureSet
from embstore.schemas.tables import INDEX, SHARDS
from embstore.store.format import layout
from embstore.store.format.precision import Rows, States, encode


@dataclass(frozen=True)
class StagedParcel:
    """Flushed shards. Positions and offsets count from the parcel's own start."""

    folder: Path
    index: pl.DataFrame
    shards: pl.DataFrame
    rounding: float
    """The most that int8 changed a layer of an utterance, as relative error."""


class Stager:
    """Takes frames in order and holds at most one shard of them in memory."""

    def __init__(self, folder: Path, feature_set: FeatureSet) -> None:
        self.frames = 0
        self._rounding = 0.0
        self._folder = folder
        self._set = feature_set
        self._shards: list[tuple[int, int, int, str, str]] = []
        shape = (feature_set.shard_frames, len(feature_set.layers), feature_set.width)
        self._buffer = np.empty(shape, feature_set.precision)

    def append(self, states: States) -> None:
        """Raises InputError, and takes nothing, unless every defined value is finite."""
        if np.isinf(states).any() if self._set.has_gaps else not np.isfinite(states).all():
            raise InputError("The model gives a value for it that is not finite in float16.")
        rows, error = encode(self._set, states)
        self._rounding = max(self._rounding, error)
        self.append_rows(rows)

    def append_rows(self, rows: Rows) -> None:
        size = self._set.shard_frames
        while len(rows):
            filled = self.frames % size
            head, rows = rows[: size - filled], rows[size - filled :]
            self._buffer[filled : filled + len(head)] = head
            self.frames += len(head)
            if self.frames % size == 0:
                self._flush(size)

    def finish(self, index: pl.DataFrame) -> StagedParcel:
        if rest := self.frames % self._set.shard_frames:
            self._flush(rest)
        shards = pl.DataFrame(self._shards, schema=SHARDS, orient="row")
        return StagedParcel(self._folder, index.select(INDEX.names()), shards, self._rounding)

    def _flush(self, frames: int) -> None:
        import tensorstore as ts

        position = len(self._shards)
        start = position * self._set.shard_frames
        spec = {
            "driver": "zarr3",
            "kvstore": {"driver": "file", "path": f"{self._folder}/"},
            "metadata": layout.array_metadata(self._set, position + 1),
            "store_data_equal_to_fill_value": self._set.has_gaps,
        }
        rows = ts.open(spec, open=True, assume_metadata=True).result()[start : start + frames]
        try:
            # tensorstore syncs the file before this returns, so the buffer is free again.
            rows.write(self._buffer[:frames], can_reference_source_data_indefinitely=True).result()
        except ValueError as error:
            raise StoreError(
                f"A shard cannot be written: {str(error).partition(' [source locations')[0]}\n"
                "If the disk is full, free some space and run the same command again."
            ) from error
        with (self._folder / layout.shard_name(position)).open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
            size = file.tell()
            file.seek(layout.seal_offset(self._set, size))
            self._shards.append(
                (position, frames, size, digest, file.read(layout.SEAL_BYTES).hex())
            )
