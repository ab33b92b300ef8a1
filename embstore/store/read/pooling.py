"""Statistics of spans of rows, read in storage order."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from math import prod
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from embstore.schemas.grid import Integers
from embstore.store.backends import protocol
from embstore.store.format.precision import decode
from embstore.store.format.statistics import REDUCERS, Floats, Statistic
from embstore.store.read.array import HiddenArray, read_ahead, runs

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

        for _ in read_ahead(fill, runs(sizes[order], limit), self.array.files.READS_AT_ONCE):
            pass
        return result

    def _reduce(self, spans: Integers, result: Floats) -> None:
        """Spans of one length together: a loop over spans would take longer than reading them."""
        counts, has_gaps = self.counts[spans], self.array.feature_set.has_gaps
        groups = {count: spans[counts == count] for count in sorted(set(counts.tolist()))}
        grids = [np.arange(count)[:, None] + self.starts[each] for count, each in groups.items()]
        for alike, pieces in zip(groups.values(), self._pieces(grids), strict=True):
            reduced = np.empty((len(alike), *result.shape[1:]), np.float32)
            with np.errstate(invalid="ignore"):  # A feature that no frame defines stays undefined.
                REDUCERS[self.statistic](pieces, reduced, has_gaps)
            result[alike] = reduced

    def _pieces(self, grids: list[Integers]) -> Iterator[Iterable[Floats]]:
        """The values of each (frame, span) grid of rows, from the shortest to the longest.

        A piece has the same frames whichever layers are read, so that sums round alike.
        """
        array, feature_set = self.array, self.array.feature_set
        size = array.with_columns(range(len(feature_set.layers))).slab_frames
        if short := [rows for rows in grids if len(rows) <= array.slab_frames]:
            values = decode(feature_set, array.fetch(np.concatenate(short, axis=None)))
            for rows in short:
                own, values = values[: rows.size], values[rows.size :]
                yield _in_pieces(own.reshape(*rows.shape, *own.shape[1:]), size)
        for rows in grids[len(short) :]:
            yield (decode(feature_set, array.fetch(each)) for each in _in_pieces(rows, size))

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

    def _ask(self, server: Server, spans: Integers) -> Floats:
        request = protocol.SpanRequest(
            set=self.array.feature_set.id,
            columns=list(self.array.columns),
            starts=self.starts[spans].tolist(),
            counts=self.counts[spans].tolist(),
            statistic=self.statistic,
            longest=self.longest,
        )
        return server.pool(request, (len(spans), *self.shape[1:]))


def _in_pieces(frames: NDArray[Any], size: int) -> list[NDArray[Any]]:
    return [frames[first : first + size] for first in range(0, len(frames), size)]
