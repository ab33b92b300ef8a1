"""Closing connections on which the client neither sends its request nor takes its answer."""

import asyncio

from uvicorn.protocols.http.h11_impl import H11Protocol

from embstore.store.backends import protocol

_PROGRESS_BYTES = 1024
"""Less than this, as from a client that sends a byte now and then, is no progress."""


class Impatient(H11Protocol):
    """uvicorn itself times only the pause between an answer and the next request."""

    _timer: asyncio.TimerHandle | None = None
    _received = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._restart()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self._timer:
            self._timer.cancel()

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        if self._received >= _PROGRESS_BYTES:
            self._restart()
        super().data_received(data)

    def pause_writing(self) -> None:
        super().pause_writing()
        self._restart()

    def on_response_complete(self) -> None:
        self._restart()
        super().on_response_complete()

    def _restart(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self.loop.call_later(protocol.MAX_STALL_SECONDS, self._expire)
        self._received = 0

    def _expire(self) -> None:
        request = self.cycle
        is_ours = request and not (request.more_body or request.response_complete)
        if is_ours and not self.flow.write_paused:  # The wait is for the service.
            self._restart()
        else:
            self.transport.abort()
