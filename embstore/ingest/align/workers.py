"""Spreads alignment over processes, since PocketSphinx holds the interpreter's lock."""

import multiprocessing
import os
import signal
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from threading import Thread

import joblib

from embstore.ingest.align.sphinx import Passage, Result, align_batch
from embstore.schemas.errors import EmbstoreError
from embstore.schemas.grid import SAMPLE_RATE

_BATCH_SAMPLES = 10 * SAMPLE_RATE


def align_passages(passages: Sequence[Passage]) -> Generator[list[Result], None, None]:
    """The results in order, a few at a time."""
    batches = list(_batches(passages))
    processes = min(joblib.cpu_count(), len(batches))
    if processes < 2:
        yield from map(align_batch, batches)
        return
    pool = ProcessPoolExecutor(processes, initializer=_follow_parent)
    try:
        yield from pool.map(align_batch, batches)
    except BrokenExecutor as error:
        raise EmbstoreError(
            "A process that was aligning was killed, perhaps for lack of memory. "
            "Run the same command again to resume."
        ) from error
    finally:
        pool.shutdown(cancel_futures=True)


def _batches(passages: Sequence[Passage]) -> Iterator[list[Passage]]:
    batch, samples = [], 0
    for passage in passages:
        batch.append(passage)
        samples += passage.stop - passage.start
        if samples >= _BATCH_SAMPLES:
            yield batch
            batch, samples = [], 0
    if batch:
        yield batch


def _follow_parent() -> None:
    """Leave Ctrl-C to the parent, and do not outlive it if it is killed."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=watch, daemon=True).start()
