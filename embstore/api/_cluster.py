"""The connection to a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread
from typing import TYPE_CHECKING

from embstore.api._progress import say
from embstore.schemas.errors import EmbstoreError, InputError

if TYPE_CHECKING:
    from distributed import Client

_CONNECT_SECONDS = 10
_WATCH_SECONDS = 2
# A fit's features travel with its task, so that Dask can run it again if a worker dies.
_SETTINGS = {"distributed.admin.large-graph-warning-threshold": "4 GB"}


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Make that cluster's client the current one, once it has a worker. None changes nothing."""
    if address is None:
        yield
        return
    import dask

    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise InputError("--scheduler needs an extra: pip install 'embstore[cluster]'") from error

    try:
        client = Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f'No Dask scheduler answers at "{address}". Start one with `dask scheduler`, and give '
            "the address that it prints, such as tcp://127.0.0.1:8786."
        ) from error
    with client, dask.config.set(_SETTINGS), _saying_when_idle(client, address):
        try:
            client.wait_for_workers(1)
            yield
        except KilledWorker as error:
            raise EmbstoreError(
                "Several workers in turn died on the same task, most likely for lack of memory. "
                "Give each more, and run the same command again."
            ) from error
        except Exception as error:
            if client.status == "running":
                raise
            raise EmbstoreError(
                f"The scheduler at {address} went away. Start it, and run the same command again."
            ) from error


@contextmanager
def _saying_when_idle(client: Client, address: str) -> Iterator[None]:
    """Dask waits in silence when it has no worker, as it has when their jobs run out of time."""
    over = Event()

    def watch() -> None:
        had_workers = True
        with suppress(Exception):  # The command itself reports a scheduler that went away.
            while not over.wait(_WATCH_SECONDS):
                has_workers = bool(client.nthreads())
                if had_workers and not has_workers:
                    say(f"Waiting for a worker to join {address}.")
                had_workers = has_workers

    Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        over.set()
