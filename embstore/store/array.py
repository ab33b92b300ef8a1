"""Checked reads of a feature set's rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
import polars as pl
import tensorstore as ts
from numpy.typing import NDArray

from embstore.schemas.errors import StoreError
from embstore.schemas.grid import Integers
from embstore.schemas.manifest import FeatureSet
from embstore.store import layout
from embstore.store.files import Storage
from embstore.store.precision import Rows

SLAB_BYTES = 16 * 2**20
"""How much is read at a time, which bounds memory however long a span is."""

States = NDArray[np.float16]
"""A model's values, as (frame, layer, feature)."""


def open_array(files: Storage, path: str, feature_set: FeatureSet, shards: int) -> Any:
    """Open `hidden` as the manifest describes it: unlike `zarr.json`, that has a checksum."""
    spec = files.spec(path) | {
        "driver": "zarr3",
        "metadata": layout.array_metadata(feature_set, shards),
        "fill_missing_data_reads": False,
        "store_data_equal_to_fill_value": feature_set.has_gaps,
    }
    return ts.open(spec, open=True, assume_metadata=True, context=files.context()).result()


@dataclass(frozen=True)
class HiddenArray:
    """A feature set's array in one snapshot. It can be sent to a Dask worker."""

    files: Storage
    feature_set: FeatureSet
    shards: pl.DataFrame

    def narrowed(self, starts: Integers, counts: Integers) -> Self:
        """The same array, with only the records that these spans of rows need."""
        if not len(starts):
            return self
        size = self.feature_set.shard_frames
        first, last = starts.min() // size, ((starts + counts).max() - 1) // size
        return replace(self, shards=self.shards.filter(pl.col("position").is_between(first, last)))

    def slabs(
        self, starts: Integers, counts: Integers
    ) -> Iterator[tuple[Integers, Integers, Rows]]:
        """Read spans a slab at a time: the span and the length of each piece, and their rows."""
        slab = max(1, SLAB_BYTES // self.feature_set.frame_bytes)
        cuts = -(-counts // slab)
        owners = np.repeat(np.arange(len(starts)), cuts)
        skipped = slab * (np.arange(len(owners)) - (np.cumsum(cuts) - cuts)[owners])
        firsts, lengths = starts[owners] + skipped, np.minimum(slab, counts[owners] - skipped)
        for run in runs(lengths, slab):
            yield owners[run], lengths[run], self.read(firsts[run], lengths[run])

    def read(self, starts: Integers, counts: Integers) -> Rows:
        """Spans of rows as stored, end to end. Each chunk that they touch is fetched once."""
        rows = np.repeat(starts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
        positions = rows // self.feature_set.shard_frames
        self._check_seals(self._records(rows, positions))
        path = layout.array_path(self.feature_set)
        array = open_array(self.files, path, self.feature_set, self.feature_set.next_position)
        # tensorstore's errors can repeat a token, so they are looked at and never raised.
        reading = array[rows].read()
        if (error := reading.exception()) is not None:
            raise self.files.obstacle(path, error) or self._locate_damage(array, rows, positions)
        return np.asarray(reading.result())

    def _records(self, rows: Integers, positions: Integers) -> pl.DataFrame:
        """The records of the shards that hold these rows. No other row may be read."""
        wanted = pl.DataFrame({"position": positions, "row": rows % self.feature_set.shard_frames})
        records = wanted.group_by("position").max().join(self.shards, on="position", how="left")
        unknown = records.filter((pl.col("row") >= pl.col("frames")).fill_null(True))
        if unknown.height:
            path = layout.shard_path(self.feature_set, unknown["position"][0])
            raise self.files.damage(path, "missing")
        return records.sort("position")

    def _check_seals(self, records: pl.DataFrame) -> None:
        """Chunk checksums pass in a shard that is whole but in the wrong place. Seals do not."""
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

    def _locate_damage(self, array: Any, rows: Integers, positions: Integers) -> StoreError:
        for position in np.unique(positions):
            if (error := array[rows[positions == position]].read().exception()) is not None:
                path = layout.shard_path(self.feature_set, position)
                state = "missing" if str(error).startswith("NOT_FOUND") else "damaged"
                return self.files.obstacle(path, error) or self.files.damage(path, state)
        place = self.files.describe(layout.array_path(self.feature_set))
        return StoreError(f"A read from {place} failed and then worked. Check the disk or network.")


def runs(sizes: Integers, limit: int) -> list[slice]:
    """Cut a sequence into runs that pass the limit by less than their last item's size."""
    cuts = np.flatnonzero(np.diff((np.cumsum(sizes) - sizes) // limit)) + 1
    return [slice(*edges) for edges in pairwise([0, *cuts.tolist(), len(sizes)]) if len(sizes)]
