"""Checked reads of a feature set's rows."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl
import tensorstore as ts
from numpy.typing import NDArray

from embstore.schemas.errors import StoreError
from embstore.schemas.grid import Integers
from embstore.schemas.manifest import FeatureSet
from embstore.store import layout
from embstore.store.files import Files

States = NDArray[np.float16]
"""Stored values, as (frame, layer, feature)."""


def open_array(kvstore: dict[str, Any], feature_set: FeatureSet, shards: int) -> ts.TensorStore:
    """Open `hidden` as the manifest describes it: unlike `zarr.json`, that has a checksum."""
    spec = {
        "driver": "zarr3",
        "kvstore": kvstore,
        "metadata": layout.array_metadata(feature_set, shards),
        "fill_missing_data_reads": False,
        "store_data_equal_to_fill_value": feature_set.has_gaps,
    }
    return ts.open(spec, open=True, assume_metadata=True).result()


@dataclass(frozen=True)
class HiddenArray:
    """A feature set's `hidden` array in one snapshot. It can be sent to a Dask worker."""

    files: Files
    feature_set: FeatureSet
    shards: pl.DataFrame

    def narrowed(self, starts: Integers, counts: Integers) -> Self:
        """The same array, with only the records that these spans of rows need."""
        if not len(starts):
            return self
        size = self.feature_set.shard_frames
        first, last = starts.min() // size, ((starts + counts).max() - 1) // size
        return replace(self, shards=self.shards.filter(pl.col("position").is_between(first, last)))

    def read(self, starts: Integers, counts: Integers) -> States:
        """Spans of rows, end to end. Each chunk that they touch is fetched once."""
        rows = np.repeat(starts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
        positions = rows // self.feature_set.shard_frames
        self._check_seals(np.unique(positions))
        kvstore = self.files.kvstore(layout.array_path(self.feature_set))
        array = open_array(kvstore, self.feature_set, self.feature_set.next_position)
        try:
            return np.asarray(array[rows].read().result())
        except ValueError as error:
            raise self._locate_damage(array, rows, positions) from error

    def _check_seals(self, positions: Integers) -> None:
        """Chunk checksums pass in a shard that is whole but in the wrong place. Seals do not."""
        records = self.shards.filter(pl.col("position").is_in(positions.tolist()))
        ranges = [
            (
                layout.shard_path(self.feature_set, position),
                layout.seal_offset(self.feature_set, size),
                layout.SEAL_BYTES,
            )
            for position, size in records.select("position", "bytes").rows()
        ]
        found = self.files.read_ranges(ranges)
        for (path, _, _), data, seal in zip(ranges, found, records["seal"], strict=True):
            if data is None or data.hex() != seal:
                raise self.files.damage(path, "missing" if data is None else "damaged")

    def _locate_damage(
        self, array: ts.TensorStore, rows: Integers, positions: Integers
    ) -> StoreError:
        for position in np.unique(positions):
            if array[rows[positions == position]].read().exception() is not None:
                return self.files.damage(layout.shard_path(self.feature_set, position), "damaged")
        place = self.files.describe(layout.array_path(self.feature_set))
        return StoreError(f"A read from {place} failed and then worked. Check the disk or network.")
