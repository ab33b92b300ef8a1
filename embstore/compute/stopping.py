"""Ending work on a thread once nobody waits for it. Ctrl-C reaches only the main thread."""

from collections.abc import Callable, Collection
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextvars import ContextVar
from threading import Event, Thread

_POLL_SECONDS = 0.1
_abandoned: ContextVar[Event | None] = ContextVar("abandoned", default=None)


class Abandoned(Exception):
    """Nobody waits for the result."""


def heed(abandoned: Event) -> None:
    """Once this is set, the work of the calling thread ends at its next `stop_if_abandoned`."""
    _abandoned.set(abandoned)


def stop_if_abandoned() -> None:
    if (abandoned := _abandoned.get()) and abandoned.is_set():
        raise Abandoned


def left_if_abandoned[Result](call: Callable[[], Result]) -> Result:
    """For a long call into C that releases the interpreter's lock, and cannot be stopped.

    It runs on a thread for which neither the caller nor the end of the program has to wait.
    """
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    stop_if_abandoned()
    Thread(target=run, daemon=True).start()
    return result_of(future)


def result_of[Result](future: Future[Result]) -> Result:
    return first_ended([future]).result()


def first_ended[Result](futures: Collection[Future[Result]]) -> Future[Result]:
    """In short waits: under polars' signal handler, one without end would sleep through Ctrl-C."""
    while True:
        stop_if_abandoned()
        wait(futures, _POLL_SECONDS, FIRST_COMPLETED)
        if ended := [each for each in futures if each.done()]:  # `wait` can miss a cancelled one.
            return ended[0]
