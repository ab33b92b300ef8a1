"""Statistics of spans of rows, read in storage order and reduced inside Dask tasks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from math import prod
from operator import itemgetter
from typing import TYPE_CHECKING, Self, cast

import dask.array as da
import numpy as np
from dask.delayed import delayed
from dask.system import CPU_COUNT

from embstore.schemas.grid import Integers
from embstore.store.array import SLAB_BYTES, HiddenArray, runs
from embstore.store.precision import decode
from embstore.store.service import protocol
from embstore.store.statistics import REDUCERS, Floats, Statistic

if TYPE_CHECKING:
    from embstore.store.service.client import Server

_TASK_BYTES = 256 * 2**20
"""How much a task reads and returns in all, unless a single window is longer."""
_CHUNK_BYTES = 512 * 2**20
"""The size of a chunk of the result. Within one, each stored chunk is read once."""


@dataclass(frozen=True)
class Pooling:
    """A statistic of some layers over spans of rows. It can be sent to a Dask worker."""

    array: HiddenArray
    columns: list[int]
    starts: Integers
    counts: Integers
    statistic: Statistic
    longest: int
    """The number of frames to which the statistic "frames" is filled up."""

    @property
    def shape(self) -> tuple[int, ...]:
        frames = [self.longest] if self.statistic == "frames" else []
        return (len(self.starts), len(self.columns), *frames, self.array.feature_set.features)

    @property
    def vector_bytes(self) -> int:
        """Of one span's result."""
        return 4 * prod(self.shape[1:])

    def take(self, spans: slice | Integers) -> Self:
        starts, counts = self.starts[spans], self.counts[spans]
        return replace(
            self, array=self.array.narrowed(starts, counts), starts=starts, counts=counts
        )

    def lazy(self) -> da.Array:
        """The result, in the order of the spans."""
        if not len(self.starts):
            return cast(da.Array, da.empty(self.shape, dtype=np.float32))
        chunks = runs(np.full(len(self.starts), self.vector_bytes), _CHUNK_BYTES)
        return cast(da.Array, da.concatenate([self.take(spans)._lazy_chunk() for spans in chunks]))

    def compute(self) -> Floats:
        """The result, on this thread, or from the service if the store is behind one."""
        server = self.array.files.service
        if server and (answer := self._ask(server)) is not None:
            return answer
        result = np.empty(self.shape, np.float32)
        reduce, has_gaps = REDUCERS[self.statistic], self.array.feature_set.has_gaps
        with np.errstate(invalid="ignore"):  # A feature that no frame defines stays undefined.
            for span, pieces in groupby(self._pieces(), itemgetter(0)):
                reduce(map(itemgetter(1), pieces), result[span], has_gaps)
        return result

    def _lazy_chunk(self) -> da.Array:
        order = np.argsort(self.starts, kind="stable")
        sizes = self.counts[order] * self.array.feature_set.frame_bytes + self.vector_bytes
        task_bytes = int(np.clip(sizes.sum() // CPU_COUNT + 1, SLAB_BYTES, _TASK_BYTES))
        shares = [order[spans] for spans in runs(sizes, task_bytes)]
        tasks = [delayed(self.take(spans).compute, pure=False)() for spans in shares]
        gathered = delayed(_gather)(self.shape, shares, tasks)
        return cast(da.Array, da.from_delayed(gathered, self.shape, np.float32))

    def _pieces(self) -> Iterator[tuple[int, Floats]]:
        """Each span's number and frames, in several pieces if it is longer than a slab."""
        feature_set = self.array.feature_set
        is_all = self.columns == list(range(len(feature_set.layers)))
        for owners, lengths, rows in self.array.slabs(self.starts, self.counts):
            rows = rows if is_all else rows[:, self.columns]
            edges = pairwise([0, *lengths.cumsum().tolist()])
            for span, (first, stop) in zip(owners.tolist(), edges, strict=True):
                yield span, decode(feature_set, rows[first:stop])

    def _ask(self, server: "Server") -> Floats | None:
        """Have the service pool, in requests that fit its limits. None if one span is past them."""
        frame_bytes, budget = self.array.feature_set.frame_bytes, protocol.MAX_RESULT_BYTES
        costs = np.maximum(
            self.counts * frame_bytes * budget / protocol.MAX_READ_BYTES,
            max(self.vector_bytes, budget / protocol.MAX_TOKENS),
        )
        if self.vector_bytes > protocol.MAX_VECTOR_BYTES or costs.max() > budget / 2:
            return None
        result = np.empty(self.shape, np.float32)
        for spans in runs(np.ceil(costs).astype(np.int64), budget // 8):
            request = protocol.SpanRequest(
                set=self.array.feature_set.id,
                columns=self.columns,
                starts=self.starts[spans].tolist(),
                counts=self.counts[spans].tolist(),
                statistic=self.statistic,
                longest=self.longest,
            )
            result[spans] = server.pool(request, result[spans].shape)
        return result


def _gather(shape: tuple[int, ...], shares: list[Integers], blocks: list[Floats]) -> Floats:
    result = np.empty(shape, np.float32)
    for spans, block in zip(shares, blocks, strict=True):
        result[spans] = block
    return result
