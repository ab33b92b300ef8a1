"""One writer at a time, and only in a folder that is a store."""

import getpass
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from embstore.schemas.errors import StoreError
from embstore.schemas.manifest import MANIFEST
from embstore.store.backends.files import Files
from embstore.store.write.durable import UNFINISHED, write_atomically

LOCK = "writer.lock"
HOLDER = "writer.txt"


def require_store_or_empty(root: Path) -> None:
    if not root.exists() or Files(root).read_manifest():  # Another program's manifest raises.
        return
    from_a_killed_start = {LOCK, HOLDER, HOLDER + UNFINISHED, MANIFEST + UNFINISHED}
    if not root.is_dir() or {path.name for path in root.iterdir()} - from_a_killed_start:
        raise StoreError(
            f"{root} is not a store and is not empty, so nothing was written to it. "
            "Choose another folder with --store."
        )


@contextmanager
def write_lock(root: Path) -> Iterator[None]:
    """The operating system holds the lock, so it ends with the process however that ends."""
    try:
        import fcntl
    except ImportError:
        raise StoreError("Writing a store needs Linux or macOS. On Windows, use WSL.") from None
    require_store_or_empty(root)
    root.mkdir(parents=True, exist_ok=True)
    with (root / LOCK).open("ab") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            raise _refusal(root, error) from None
        try:
            with suppress(OSError):  # A full disk must not stop the removal that would free it.
                write_atomically(root / HOLDER, _describe_this_process().encode())
            yield
        finally:
            (root / HOLDER).unlink(missing_ok=True)
            fcntl.flock(lock, fcntl.LOCK_UN)  # Closing is not enough while a forked child lives.


def _refusal(root: Path, error: OSError) -> StoreError:
    if isinstance(error, BlockingIOError):
        holder = "another process"
        with suppress(FileNotFoundError):
            holder = (root / HOLDER).read_text("utf-8") or holder
        return StoreError(f"{root} is being written by {holder}. Wait for that to end.")
    return StoreError(
        f"{root} is on a file system without flock ({error.strerror}), where two writers "
        "could damage it, so nothing was written. Write the store on another disk and copy "
        "it here, or have this one mounted with locks."
    )


def _describe_this_process() -> str:
    user = f"user {os.getuid()}"
    with suppress(KeyError, OSError):  # Containers often run under an id that has no name.
        user = getpass.getuser()
    since = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
    return f"{user} on {socket.gethostname()} (process {os.getpid()}, since {since})"
