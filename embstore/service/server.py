"""Running the service."""

import ctypes
import socket
import ssl
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from embstore.schemas.errors import InputError
from embstore.service.app import create_app
from embstore.service.guard import Access
from embstore.service.stalls import Impatient

_M_ARENA_MAX = -8


def run_service(
    root: Path,
    host: str,
    port: int,
    *,
    other_names: Collection[str] = (),
    tls_cert: Path | None = None,
    tls_key: Path | None = None,
    announce: Callable[[str], None] = print,
) -> None:
    """Serve until interrupted. `announce` is given the URL once it takes connections."""
    if not Path("/dev/fd").is_dir():  # Files are sent through their descriptors.
        raise InputError("Serving a store needs Linux or macOS. On Windows, use WSL.")
    app = create_app(root, Access.for_address(host, other_names))
    run_app(app, host, port, announce, tls_cert, tls_key)


def run_app(
    app: ASGIApp,
    host: str,
    port: int,
    announce: Callable[[str], None],
    tls_cert: Path | None = None,
    tls_key: Path | None = None,
) -> None:
    _share_heaps()
    config = uvicorn.Config(
        app,
        ssl_certfile=tls_cert,
        ssl_keyfile=tls_key,
        log_level="warning",
        access_log=False,  # A client's mistake could put its token into a URL.
        server_header=False,
        http=Impatient,
        ws="none",
        timeout_graceful_shutdown=5,
    )
    try:
        config.load()
    except ssl.SSLError as error:
        raise InputError(
            "--tls-cert and --tls-key must be a certificate and its key, in PEM format."
        ) from error
    family, name = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {name}:{port}: {error.strerror}. Choose another address or --port."
        ) from error
    with listener, suppress(KeyboardInterrupt):  # Ctrl-C is how it is meant to end.
        # Otherwise each small answer waits 40 ms for the acknowledgement of its headers.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        announce(f"{'https' if tls_cert else 'http'}://{name}:{listener.getsockname()[1]}")
        uvicorn.Server(config).run([listener])


def _share_heaps() -> None:
    """glibc gives each thread a heap that keeps what it frees: a third more memory under load."""
    with suppress(AttributeError):  # No other C library has the setting, or needs it.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 2)
