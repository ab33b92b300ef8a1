"""Recovering when a GPU runs out of memory."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from threading import Condition, Lock

import torch

from embstore.schemas.errors import EmbstoreError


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


def with_room[Result](device: torch.device, task: Callable[[], Result]) -> Result:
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


def in_halves[Item, Result](
    device: torch.device, fit: Callable[[Sequence[Item]], list[Result]], items: Sequence[Item]
) -> list[Result]:
    """Fits that have no room together are halved."""
    try:
        return with_room(device, partial(fit, items))
    except torch.OutOfMemoryError as error:
        if len(items) == 1:
            raise EmbstoreError(
                f"{device} has too little free memory, even for one fit at a time. Free some, "
                "or use --device cpu, and run the same command again."
            ) from error
    # Outside the handler, whose traceback would keep the failed attempt's tensors alive.
    middle = len(items) // 2
    return in_halves(device, fit, items[:middle]) + in_halves(device, fit, items[middle:])
