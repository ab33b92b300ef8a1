"""Statistics of spans of rows, read in storage order and reduced inside Dask tasks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from math import prod
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Self, cast

import dask.array as da
import numpy as np
from dask.core import flatten
from dask.delayed import delayed

from embstore.schemas.grid import Integers
from embstore.store.backends import protocol
from embstore.store.format.precision import decode
from embstore.store.format.statistics import REDUCERS, Floats, Statistic
from embstore.store.read.array import HiddenArray, read_ahead, runs

if TYPE_CHECKING:
    from embstore.store.backends.client import Server

_TASK_BYTES = 512 * 2**20
"""The most that a task returns, which is one chunk of the result, or else about what it reads."""
_REQUEST_BYTES = protocol.MAX_RESULT_BYTES // 16
"""The share of the service's limits that one request takes, in bytes of result."""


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
        # Joining chunks copies the result, which pays only where far more is read than returned.
        read = self.counts * self.array.feature_set.frame_bytes
        sizes = np.maximum(self.vector_bytes, read - 8 * self.vector_bytes)
        tasks = (self.take(spans) for spans in runs(sizes, _TASK_BYTES))
        chunks = [
            da.from_delayed(delayed(each.compute, pure=False)(), each.shape, np.float32)
            for each in tasks
        ]
        if len(chunks) > 1:
            return cast(da.Array, da.concatenate(chunks))
        (only,) = chunks
        return _OneChunk(only.dask, only.name, only.chunks, only.dtype)  # type: ignore[no-untyped-call]

    def compute(self) -> Floats:
        """The result, made here, or by the service if the store is behind one."""
        result = np.empty(self.shape, np.float32)
        order = np.argsort(self.starts, kind="stable")
        server = self.array.files.service if self._suits_the_service() else None
        sizes, limit = (
            (self._costs(), _REQUEST_BYTES) if server else (self.counts, self.array.slab_frames)
        )

        def fill(run: slice) -> None:
            if server:
                result[order[run]] = self._ask(server, order[run])
            else:
                self._reduce(order[run], result)

        for _ in read_ahead(fill, runs(sizes[order], limit)):
            pass
        return result

    def _reduce(self, spans: Integers, result: Floats) -> None:
        reduce, has_gaps = REDUCERS[self.statistic], self.array.feature_set.has_gaps
        with np.errstate(invalid="ignore"):  # A feature that no frame defines stays undefined.
            for span, pieces in groupby(self._pieces(spans), itemgetter(0)):
                reduce(map(itemgetter(1), pieces), result[span], has_gaps)

    def _pieces(self, order: Integers) -> Iterator[tuple[int, Floats]]:
        """Each span's number and frames, in several pieces if it is longer than a slab."""
        feature_set = self.array.feature_set
        first, last = self.columns[0], self.columns[-1]
        # A slice copies nothing.
        is_run = self.columns == list(range(first, last + 1))
        columns = slice(first, last + 1) if is_run else self.columns
        for owners, lengths, rows in self.array.slabs(self.starts[order], self.counts[order]):
            # All at once: between many small steps, threads would wait for the interpreter's lock.
            values = decode(feature_set, rows[:, columns])
            edges = pairwise([0, *lengths.cumsum().tolist()])
            for span, (start, stop) in zip(order[owners].tolist(), edges, strict=True):
                yield span, values[start:stop]

    def _costs(self) -> Integers:
        """Each span's largest share of any of the service's limits, in bytes of result."""
        read = self.counts * self.array.feature_set.frame_bytes
        return np.maximum(
            read // (protocol.MAX_READ_BYTES // protocol.MAX_RESULT_BYTES),
            max(self.vector_bytes, protocol.MAX_RESULT_BYTES // protocol.MAX_TOKENS),
        )

    def _suits_the_service(self) -> bool:
        """Not if a span is past its limits, or if the stored chunks are less to fetch."""
        feature_set = self.array.feature_set
        stored = (self.counts + feature_set.chunk_frames - 1).sum() * feature_set.frame_bytes
        return bool(
            self._costs().max(initial=0) <= protocol.MAX_VECTOR_BYTES
            and self.vector_bytes * len(self.starts) <= stored
        )

    def _ask(self, server: "Server", spans: Integers) -> Floats:
        request = protocol.SpanRequest(
            set=self.array.feature_set.id,
            columns=self.columns,
            starts=self.starts[spans].tolist(),
            counts=self.counts[spans].tolist(),
            statistic=self.statistic,
            longest=self.longest,
        )
        return server.pool(request, (len(spans), *self.shape[1:]))


class _OneChunk(da.Array):
    """Dask copies a lone chunk in case its graph holds it. This one is made anew each time."""

    def __dask_postcompute__(self) -> Any:
        return _only_chunk, ()


def _only_chunk(nested: list[Any]) -> Any:
    return next(flatten(nested))
