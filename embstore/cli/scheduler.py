"""The connection to a Dask cluster, for --scheduler."""

from collections.abc import Iterator
from contextlib import contextmanager

from embstore.cli.terminal import say
from embstore.schemas.errors import EmbstoreError, InputError

_CONNECT_SECONDS = 10
# A fit's features travel with its task, so that Dask can run it again if a worker dies.
_SETTINGS = {"distributed.admin.large-graph-warning-threshold": "4 GB"}


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Make that cluster's client the current one, once it has a worker."""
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
    with client, dask.config.set(_SETTINGS):
        if not client.nthreads():
            say(f"Waiting for a worker to join {address}.")
            client.wait_for_workers(1)
        try:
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
