"""Bounded work on threads. Readers use this too, so it needs no torch."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager

from embstore.compute.stopping import first_ended, result_of


@contextmanager
def thread_pool(
    workers: int, initializer: Callable[[], None] | None = None
) -> Iterator[ThreadPoolExecutor]:
    """A pool that drops its waiting tasks on the way out, so that Ctrl-C is prompt."""
    pool = ThreadPoolExecutor(workers, initializer=initializer)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def map_ahead[Item, Result](
    pool: Executor, function: Callable[[Item], Result], items: Iterable[Item], ahead: int
) -> Generator[Result]:
    """Map in order, with a bounded number of results in the making or waiting to be taken."""
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > ahead:
                yield result_of(pending.popleft())
        while pending:
            yield result_of(pending.popleft())
    finally:
        for future in pending:
            future.cancel()


def map_as_ended[Item, Result](
    pool: Executor, function: Callable[[Item], Result], items: Iterable[Item], ahead: int
) -> Iterator[tuple[Item, Result]]:
    """Likewise, but each item comes with its result as soon as it has one."""
    running: dict[Future[Result], Item] = {}

    def until(left: int) -> Iterator[tuple[Item, Result]]:
        while len(running) > left:
            ended = first_ended(running)
            yield running.pop(ended), ended.result()

    for item in items:
        running[pool.submit(function, item)] = item
        yield from until(ahead)
    yield from until(0)
