"""Where parcels run: on this machine's devices. `cluster.py` does the same on Dask workers."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from queue import SimpleQueue

import torch

from embstore.compute.devices import cores
from embstore.compute.threads import thread_pool
from embstore.ingest.execute.parcels import Parcel
from embstore.ingest.execute.pipeline import EncodedParcel, Pipeline, Setup, open_pipeline

PARCELS_AT_ONCE = {"cpu": 2, "cuda": 4}
"""On one device: enough that one parcel's writing and the next one's start leave no gap."""


@dataclass(frozen=True)
class Workers:
    submit: Callable[[Parcel], Future[EncodedParcel]]
    capacity: Callable[[], int]
    """How many parcels to have under way. A cluster can grow and shrink."""


@contextmanager
def local_workers(
    setup: Setup, devices: Sequence[torch.device], advance: Callable[[int], None]
) -> Iterator[Workers]:
    """Each device gets its own copy of the model, and takes a parcel whenever it has room."""
    with ExitStack() as stack:
        share = max(1, cores() // len(devices))
        pipelines = [
            stack.enter_context(open_pipeline(setup, device, share, advance)) for device in devices
        ]
        places: SimpleQueue[Pipeline] = SimpleQueue()
        for pipeline in pipelines * PARCELS_AT_ONCE[devices[0].type]:
            places.put(pipeline)
        at_once = places.qsize()

        def run(parcel: Parcel) -> EncodedParcel:
            pipeline = places.get()
            try:
                return pipeline.run(parcel)
            finally:
                places.put(pipeline)

        pool = stack.enter_context(thread_pool(at_once))
        for pipeline in pipelines:
            stack.callback(pipeline.stop.set)  # First on the way out, so the pool need not wait.
        advance(0)  # Speed is counted from here, without the time that loading took.
        yield Workers(lambda parcel: pool.submit(run, parcel), lambda: 2 * at_once)
