"""Statistics of spans of rows, read in storage order."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from math import prod
from typing import TYPE_CHECKING, Self

import numpy as np

from embstore.schemas.grid import Integers
from embstore.store.backends import protocol
from embstore.store.format.precision import Rows, decode
from embstore.store.format.statistics import REDUCERS, Floats, Statistic
from embstore.store.read.array import HiddenArray, read_ahead, rows_of, runs

if TYPE_CHECKING:
    from embstore.store.backends.client import Server

_REQUEST_BYTES = protocol.MAX_RESULT_BYTES // 16
"""The share of the service's limits that one request takes, in bytes of result."""


@dataclass(frozen=True)
class Pooling:
    """A statistic of some layers over spans of rows. It can be sent to a Dask worker."""

    array: HiddenArray
    starts: Integers
    counts: Integers
    statistic: Statistic
    longest: int
    """The number of frames to which the statistic "frames" is filled up."""

    @property
    def shape(self) -> tuple[int, ...]:
        frames = [self.longest] if self.statistic == "frames" else []
        return (len(self.starts), len(self.array.columns), *frames, self.array.feature_set.features)

    @property
    def vector_bytes(self) -> int:
        """Of one span's result."""
        return 4 * prod(self.shape[1:])

    @property
    def read_bytes(self) -> Integers:
        """For each span."""
        return self.counts * self.array.frame_bytes

    @property
    def costs(self) -> Integers:
        """Joining tasks' results copies them, which pays only where far more is read."""
        return np.maximum(self.vector_bytes, self.read_bytes - 8 * self.vector_bytes)

    def take(self, spans: slice | Integers) -> Self:
        starts, counts = self.starts[spans], self.counts[spans]
        return replace(
            self, array=self.array.narrowed(starts, counts), starts=starts, counts=counts
        )

    def compute(self) -> Floats:
        """The result, made here, or by the service if the store is behind one."""
        result = np.empty(self.shape, np.float32)
        order = np.argsort(self.starts, kind="stable")
        server = self.array.files.service if self._suits_the_service() else None
        frames = np.maximum(self.counts, self.array.feature_set.chunk_frames)
        sizes, limit = (
            (self._shares(), _REQUEST_BYTES) if server else (frames, self.array.slab_frames)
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
        """Spans of one length together: a loop over spans would take longer than reading them."""
        array, starts, counts = self.array, self.starts[spans], self.counts[spans]
        fits = counts <= array.slab_frames
        held = array.fetch(rows_of(starts[fits], counts[fits]))
        for count in sorted(set(counts.tolist())):
            alike = spans[counts == count]
            take = (
                held if count <= array.slab_frames else lambda rows: array.fetch(rows.ravel())(rows)
            )
            reduced = np.empty((len(alike), *result.shape[1:]), np.float32)
            pieces = self._pieces(take, self.starts[alike], count)
            with np.errstate(invalid="ignore"):  # A feature that no frame defines stays undefined.
                REDUCERS[self.statistic](pieces, reduced, array.feature_set.has_gaps)
            result[alike] = reduced

    def _pieces(
        self, take: Callable[[Integers], Rows], starts: Integers, count: int
    ) -> Iterator[Floats]:
        """Their length is the same whichever layers are read, so that sums round alike."""
        feature_set = self.array.feature_set
        size = self.array.with_columns(range(len(feature_set.layers))).slab_frames
        for first in range(0, count, size):
            frames = np.arange(first, min(count, first + size))
            yield decode(feature_set, take(frames[:, None] + starts))

    def _shares(self) -> Integers:
        """Each span's largest share of any of the service's limits, in bytes of result."""
        return np.maximum(
            self.read_bytes // (protocol.MAX_READ_BYTES // protocol.MAX_RESULT_BYTES),
            max(self.vector_bytes, protocol.MAX_RESULT_BYTES // protocol.MAX_TOKENS),
        )

    def _suits_the_service(self) -> bool:
        """Not if a span is past its limits, or if the stored chunks are less to fetch."""
        array = self.array
        stored = (self.counts + array.feature_set.chunk_frames - 1).sum() * array.frame_bytes
        return bool(
            self._shares().max(initial=0) <= protocol.MAX_VECTOR_BYTES
            and self.vector_bytes * len(self.starts) <= stored
        )

    def _ask(self, server: "Server", spans: Integers) -> Floats:
        request = protocol.SpanRequest(
            set=self.array.feature_set.id,
            columns=list(self.array.columns),
            starts=self.starts[spans].tolist(),
            counts=self.counts[spans].tolist(),
            statistic=self.statistic,
            longest=self.longest,
        )
        return server.pool(request, (len(spans), *self.shape[1:]))
