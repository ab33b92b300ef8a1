"""The service's routes. See docs/sharing.md."""

import asyncio
import os
import re
import tempfile
from collections.abc import Awaitable, Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import Event, Lock
from typing import IO

from anyio import CapacityLimiter, to_thread
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from embstore.compute.stopping import Abandoned, heed, stop_if_abandoned
from embstore.schemas.errors import EmbstoreError, InputError
from embstore.service import pool_requests
from embstore.service.guard import Access, Guard
from embstore.store.backends import protocol
from embstore.store.format import layout
from embstore.store.read.reader import Store
from embstore.store.read.summary import summarise

_POOLS_AT_ONCE = 4
"""Further requests wait, so memory does not grow with the number of clients."""

_Pool = Callable[[Store, Mapping[str, str], bytes, IO[bytes]], str]


def create_app(root: Path, access: Access) -> Starlette:
    service = _Service(root.expanduser().resolve())
    return Starlette(
        routes=[
            Route("/", service.summary),
            Route("/pool", service.endpoint(pool_requests.pool_tokens), methods=["POST"]),
            Route("/spans", service.endpoint(pool_requests.pool_spans), methods=["POST"]),
            Route("/{path:path}", service.file),
        ],
        middleware=[Middleware(Guard, access)],
        exception_handlers=dict.fromkeys(
            (EmbstoreError, ClientDisconnect, Abandoned), service.explain
        ),
    )


class _Service:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._store = Store.open(root)
        self._lock = Lock()
        self._turns = CapacityLimiter(_POOLS_AT_ONCE)

    def summary(self, request: Request) -> Response:
        return JSONResponse(summarise(self._latest()) | {"store": _url(request)})

    def file(self, request: Request) -> Response:
        name = request.path_params["path"]
        if re.fullmatch(layout.PUBLISHED, name):
            path = (self._root / name).resolve()
            with suppress(OSError):
                if path.is_relative_to(self._root) and path.is_file():
                    return _OpenFile(path.open("rb"), "application/octet-stream")
        return PlainTextResponse("The store has no such file. To pool, POST to /pool.\n", 404)

    def endpoint(self, pool: _Pool) -> Callable[[Request], Awaitable[Response]]:
        def answer(query: Mapping[str, str], body: bytes, abandoned: Event) -> Response:
            heed(abandoned)
            stop_if_abandoned()
            # The whole result is made first, so an error has its status, and waits on the disk,
            # so a slow client costs no memory.
            with ExitStack() as on_failure:
                out = on_failure.enter_context(tempfile.TemporaryFile())
                media_type = pool(self._latest(), query, body, out)
                out.seek(0)
                on_failure.pop_all()
            return _OpenFile(out, media_type)

        async def handle(request: Request) -> Response:
            query, body = dict(request.query_params), await _read_body(request)
            abandoned = Event()
            # With the body read, the next message says that the client has gone.
            leaving = asyncio.ensure_future(request.receive())
            leaving.add_done_callback(lambda _: abandoned.set())
            try:
                return await to_thread.run_sync(answer, query, body, abandoned, limiter=self._turns)
            finally:
                leaving.cancel()

        return handle

    def explain(self, request: Request, error: Exception) -> Response:
        status = 400 if isinstance(error, InputError) else 500
        message = str(error).replace(str(self._root), _url(request))
        return PlainTextResponse(
            f"{message}\n", 413 if isinstance(error, pool_requests.TooLarge) else status
        )

    def _latest(self) -> Store:
        with self._lock:
            self._store = self._store.latest()
            return self._store


class _OpenFile(FileResponse):
    """Sent through its descriptor: a commit may replace the path before it has been read."""

    chunk_size = 256 * 1024

    def __init__(self, file: IO[bytes], media_type: str) -> None:
        descriptor = file.fileno()
        super().__init__(
            f"/dev/fd/{descriptor}", media_type=media_type, stat_result=os.fstat(descriptor)
        )
        self._file = file

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._file:
            await super().__call__(scope, receive, send)


async def _read_body(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > protocol.MAX_REQUEST_BYTES:
            raise pool_requests.TooLarge(
                f"A request may have {protocol.MAX_REQUEST_BYTES:,} bytes. Send fewer tokens."
            )
    return bytes(body)


def _url(request: Request) -> str:
    return str(request.base_url).rstrip("/")
