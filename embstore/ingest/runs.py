"""Splitting work into batches of a bounded size."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

_Item = TypeVar("_Item")


def packed(items: Iterable[_Item], share: Callable[[_Item], float]) -> Iterator[list[_Item]]:
    """Runs of items whose shares add up to at most 1, or of one item that is larger."""
    run: list[_Item] = []
    total = 0.0
    for item in items:
        if run and total + share(item) > 1:
            yield run
            run, total = [], 0.0
        run.append(item)
        total += share(item)
    if run:
        yield run
