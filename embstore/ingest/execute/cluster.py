"""Parcels on the workers of a Dask cluster that shares this machine's file system."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any

import torch
from distributed import Client, Worker, WorkerPlugin, get_worker

from embstore.compute.devices import cores, release_memory
from embstore.ingest.execute.parcels import Parcel
from embstore.ingest.execute.pipeline import EncodedParcel, Pipeline, Setup, open_pipeline
from embstore.ingest.execute.workers import PARCELS_AT_ONCE, Workers
from embstore.ingest.fingerprints import digest
from embstore.schemas.errors import StoreError


@contextmanager
def cluster_workers(
    client: Client, setup: Setup, device: torch.device, advance: Callable[[int], None]
) -> Iterator[Workers]:
    """Workers only stage shards, so one that dies or repeats a parcel cannot change the store."""
    # Named after the store, so that the next ingest frees a model that a killed one left behind.
    name = f"embstore-{digest(setup.staging.parent)}"
    client.register_plugin(_LoadedModel(setup, device), name=name)
    executor = client.get_executor(pure=False)

    def submit(parcel: Parcel) -> Future[EncodedParcel]:
        future: Future[EncodedParcel] = executor.submit(
            partial(_encode, name, setup.staging, parcel)
        )
        frames = sum(piece.frames for batch in parcel for piece in batch)
        future.add_done_callback(lambda _: advance(frames))
        return future

    def capacity() -> int:
        return PARCELS_AT_ONCE[device.type] * max(1, len(client.nthreads()))

    try:
        advance(0)
        yield Workers(submit, capacity)
    finally:
        with suppress(OSError):  # The scheduler may be what went wrong.
            executor.shutdown(wait=False)
            client.unregister_worker_plugin(name)


class _LoadedModel(WorkerPlugin):
    """Every worker gets one, those that join later too. It loads the model for its first parcel."""

    def __init__(self, setup: Setup, device: torch.device) -> None:
        self._setup, self._device = setup, device

    def setup(self, worker: Worker) -> None:
        self._cores = min(worker.state.nthreads, cores())
        self._lock, self._stack = Lock(), ExitStack()
        self._pipeline: Pipeline | None = None
        self._staging: Path | None = self._setup.staging

    async def teardown(self, worker: Worker) -> None:
        await asyncio.to_thread(self._release)

    def pipeline(self, staging: Path) -> Pipeline:
        with self._lock:
            if staging != self._staging:
                raise CancelledError  # The parcel is of an ingest that has ended.
            if not staging.is_dir():
                raise StoreError(
                    f"The worker at {get_worker().address} does not see {staging.parent.parent}. "
                    "The store, the corpus and the model must have the same paths on every worker."
                )
            if self._pipeline is None:
                opening = open_pipeline(self._setup, self._device, self._cores, lambda frames: None)
                self._pipeline = self._stack.enter_context(opening)
                self._stack.callback(self._pipeline.stop.set)
            return self._pipeline

    def _release(self) -> None:
        with self._lock:
            self._stack.close()
            self._pipeline = self._staging = None
        release_memory()


def _encode(name: str, staging: Path, parcel: Parcel) -> EncodedParcel:
    model: Any = get_worker().plugins[name]
    encoded: EncodedParcel = model.pipeline(staging).run(parcel)
    return encoded
