"""Checked reads of a feature set's rows."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Self, TypeVar

import numpy as np
import polars as pl

from embstore.compute.threads import map_ahead
from embstore.schemas.grid import Integers
from embstore.schemas.manifest import FeatureSet
from embstore.schemas.tables import among
from embstore.store.backends.storage import Storage
from embstore.store.format import layout
from embstore.store.format.precision import Rows
from embstore.store.read.shards import ChunkReader, Shard

SLAB_BYTES = 4 * 2**20
"""How much is read at a time, which bounds memory however long a span is."""
_READS_AT_ONCE = 3

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class HiddenArray:
    """A feature set's array in one snapshot. It can be sent to a Dask worker."""

    files: Storage
    feature_set: FeatureSet
    shards: pl.DataFrame

    @property
    def slab_frames(self) -> int:
        return max(1, SLAB_BYTES // self.feature_set.frame_bytes)

    def narrowed(self, starts: Integers, counts: Integers) -> Self:
        """The same array, with only the records that these spans of rows need."""
        size = self.feature_set.shard_frames
        positions = pl.Series(np.unique(cut(starts, counts, size)[1] // size))
        return replace(self, shards=self.shards.filter(among("position", positions)))

    def holds(self, starts: Integers, counts: Integers) -> bool:
        _, firsts, lengths = cut(starts, counts, self.feature_set.shard_frames)
        return self._unrecorded(firsts + lengths - 1) is None

    def slabs(
        self, starts: Integers, counts: Integers
    ) -> Iterator[tuple[Integers, Integers, Rows]]:
        """Read spans a slab at a time: the span and the length of each piece, and their rows."""
        owners, skipped, lengths = cut(0 * starts, counts, self.slab_frames)
        firsts = starts[owners] + skipped
        for run in runs(lengths, self.slab_frames):
            yield owners[run], lengths[run], self.read(firsts[run], lengths[run])

    def read(self, starts: Integers, counts: Integers) -> Rows:
        """Spans of rows as stored, end to end. Each chunk that they touch is fetched once."""
        feature_set = self.feature_set
        _, firsts, lengths = cut(starts, counts, feature_set.chunk_frames)
        if (position := self._unrecorded(firsts + lengths - 1)) is not None:
            raise self.files.damage(layout.shard_path(feature_set, position), "missing")
        numbers, skipped = np.divmod(firsts, feature_set.chunk_frames)
        places = np.cumsum(lengths) - lengths
        pieces = sorted(np.stack([numbers, skipped, lengths, places], axis=1).tolist())
        shape = (lengths.sum(), len(feature_set.layers), feature_set.width)
        rows = np.empty(shape, feature_set.precision)
        chunks = self._reader.read(np.unique(numbers).tolist())
        for chunk, (_, of_chunk) in zip(chunks, groupby(pieces, itemgetter(0)), strict=True):
            for _, first, length, place in of_chunk:
                rows[place : place + length] = chunk[first : first + length]
        return rows

    @cached_property
    def _reader(self) -> ChunkReader:
        records = self.shards.select("position", *Shard._fields).iter_rows()
        shards = {position: Shard(*rest) for position, *rest in records}
        return ChunkReader(self.files, self.feature_set, shards)

    def _unrecorded(self, rows: Integers) -> int | None:
        """The shard of the first row that is padding, or is not part of this snapshot."""
        size, shards = self.feature_set.shard_frames, self._reader.shards
        for row in rows.tolist():
            if (position := row // size) not in shards or row % size >= shards[position].frames:
                return int(position)
        return None


def read_ahead(read: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """As `map`, with a few reads under way while the caller works, and no more in memory."""
    threads = ThreadPoolExecutor(_READS_AT_ONCE)
    try:
        yield from map_ahead(threads, read, items, _READS_AT_ONCE)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)  # An error does not wait for the rest.


def cut(starts: Integers, counts: Integers, size: int) -> tuple[Integers, Integers, Integers]:
    """Cut spans at the multiples of a size: each piece's span, first row and length."""
    stops = starts + counts
    cuts = np.where(counts > 0, (stops - 1) // size - starts // size + 1, 0)
    owners = np.repeat(np.arange(len(starts)), cuts)
    blocks = starts[owners] // size + np.arange(len(owners)) - (np.cumsum(cuts) - cuts)[owners]
    firsts = np.maximum(starts[owners], blocks * size)
    return owners, firsts, np.minimum(stops[owners], (blocks + 1) * size) - firsts


def runs(sizes: Integers, limit: int) -> list[slice]:
    """Cut a sequence into runs that pass the limit by less than their last item's size."""
    cuts = np.flatnonzero(np.diff((np.cumsum(sizes) - sizes) // limit)) + 1
    return [slice(*edges) for edges in pairwise([0, *cuts.tolist(), len(sizes)]) if len(sizes)]
