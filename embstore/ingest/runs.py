"""Splitting work into batches of a bounded size."""

from collections.abc import Callable, Iterable, Iterator


def packed[Item](items: Iterable[Item], share: Callable[[Item], float]) -> Iterator[list[Item]]:
    """Runs of items whose shares add up to at most 1, or of one item that is larger."""
    run: list[Item] = []
    total = 0.0
    for item in items:
        if run and total + share(item) > 1:
            yield run
            run, total = [], 0.0
        run.append(item)
        total += share(item)
    if run:
        yield run
