"""Checked reads of a feature set's rows."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from embstore.compute.threads import map_ahead
from embstore.schemas.grid import Integers
from embstore.schemas.manifest import FeatureSet
from embstore.store.backends.storage import Storage
from embstore.store.format import layout
from embstore.store.format.chunks import rows_in
from embstore.store.format.precision import Rows, decode
from embstore.store.format.statistics import Floats
from embstore.store.read.shards import Shards, read_chunks

SLAB_BYTES = 4 * 2**20
"""How much is read at a time, which bounds memory however long a span is."""


@dataclass(frozen=True, eq=False)
class HiddenArray:
    """Some layers of a feature set's array in one snapshot. It can be sent to a Dask worker."""

    files: Storage
    feature_set: FeatureSet
    shards: Shards
    columns: Sequence[int]
    """The places of those layers in the set, in the order in which they are returned."""

    @property
    def frame_bytes(self) -> int:
        """What it costs to read a frame: the whole of each chunk that has one of the layers."""
        each = self.feature_set
        return len(self.columns) * each.layer_bytes if each.chunk_layers else each.frame_bytes

    @property
    def slab_frames(self) -> int:
        return max(1, SLAB_BYTES // self.frame_bytes)

    def with_columns(self, columns: Sequence[int]) -> Self:
        return replace(self, columns=columns)

    def narrowed(self, starts: Integers, counts: Integers) -> Self:
        """The same array, with only the records that these spans of rows need."""
        size = self.feature_set.shard_frames
        positions = cut(starts, counts, size)[1] // size
        return replace(self, shards=self.shards[np.isin(self.shards["position"], positions)])

    def holds(self, starts: Integers, counts: Integers) -> bool:
        _, firsts, lengths = cut(starts, counts, self.feature_set.shard_frames)
        return self._unrecorded(firsts + lengths - 1) is None

    def slabs(self, starts: Integers, counts: Integers) -> Iterator[Rows]:
        """As `read`, a slab at a time."""
        owners, skipped, lengths = cut(0 * starts, counts, self.slab_frames)
        for run in runs(lengths, self.slab_frames):
            yield self.read(starts[owners[run]] + skipped[run], lengths[run])

    def read(self, starts: Integers, counts: Integers) -> Rows:
        """Spans of rows as stored, end to end."""
        return self.fetch(rows_of(starts, counts))

    def values(self, rows: Integers) -> Floats:
        """(frame, layer, feature)"""
        values = np.empty((len(rows), len(self.columns), self.feature_set.features), np.float32)
        size = self.feature_set.chunk_frames
        for some in runs(size * (np.diff(rows // size, prepend=-1) != 0), self.slab_frames):
            decode(self.feature_set, self.fetch(rows[some]), values[some])
        return values

    def fetch(self, rows: Integers) -> Rows:
        """Rows as stored, in any order and shape. Each of their chunks is read once."""
        feature_set, size = self.feature_set, self.feature_set.chunk_frames
        rising = np.sort(rows, axis=None)
        # A shard is filled from its start, so its last row that is wanted speaks for the rest.
        lasts = rising[np.diff(rising // feature_set.shard_frames, append=-1) != 0]
        if (position := self._unrecorded(lasts)) is not None:
            raise self.files.damage(layout.shard_path(feature_set, position), "missing")
        blocks, positions = _distinct(rising // size), lasts // feature_set.shard_frames
        shards = self.shards[np.searchsorted(self.shards["position"], positions)]
        held = sorted(
            set(self.columns) if feature_set.chunk_layers else range(feature_set.chunk_depth)
        )
        wanted = np.array(held if feature_set.chunk_layers else [0])
        stored = rows_in(feature_set, read_chunks(self.files, feature_set, shards, blocks, wanted))
        block, frame = np.divmod(rows[..., None], size)
        return stored[np.searchsorted(blocks, block), frame, np.searchsorted(held, self.columns)]

    def _unrecorded(self, rows: Integers) -> int | None:
        """The shard of the first row that is padding, or is not part of this snapshot."""
        positions, within = np.divmod(rows, self.feature_set.shard_frames)
        is_recorded = np.zeros(len(rows), bool)
        if len(self.shards):
            places = np.searchsorted(self.shards["position"][:-1], positions)
            is_recorded = self.shards["position"][places] == positions
            is_recorded &= within < self.shards["frames"][places]
        return None if is_recorded.all() else int(positions[is_recorded.argmin()])


def read_ahead[Item, Result](
    read: Callable[[Item], Result], items: Iterable[Item], at_once: int = 2
) -> Iterator[Result]:
    """As `map`, with a few reads under way while the caller works, and no more in memory."""
    threads = ThreadPoolExecutor(at_once)
    try:
        yield from map_ahead(threads, read, items, at_once)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)  # An error does not wait for the rest.


def rows_of(starts: Integers, counts: Integers) -> Integers:
    """Every row of these spans, end to end."""
    shifts: Integers = np.repeat(starts + counts - counts.cumsum(), counts)
    return np.arange(len(shifts)) + shifts


def _distinct(rising: Integers) -> Integers:
    return rising[np.diff(rising, prepend=-1) > 0]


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
