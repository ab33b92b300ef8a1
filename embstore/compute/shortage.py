"""Recovering when a GPU runs out of memory."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Condition, Lock
from typing import TypeVar

import torch

_Result = TypeVar("_Result")


class _Turns:
    """Tasks run side by side, or one of them alone."""

    def __init__(self) -> None:
        self._door, self._changed, self._inside = Lock(), Condition(), 0

    @contextmanager
    def together(self) -> Iterator[None]:
        with self._door, self._changed:
            self._inside += 1
        try:
            yield
        finally:
            with self._changed:
                self._inside -= 1
                self._changed.notify_all()

    @contextmanager
    def alone(self) -> Iterator[None]:
        with self._door:
            with self._changed:
                self._changed.wait_for(lambda: not self._inside)
            yield


_turns: dict[torch.device, _Turns] = defaultdict(_Turns)
_finding = Lock()


def with_room(device: torch.device, task: Callable[[], _Result]) -> _Result:
    """A task that is short of memory runs again while the device's other lanes wait.

    So a shortage that this raises is the task's own. The task must not call this itself.
    """
    with _finding:
        turns = _turns[device]
    with turns.together(), suppress(torch.OutOfMemoryError):
        return task()
    with turns.alone():
        torch.cuda.empty_cache()
        return task()
