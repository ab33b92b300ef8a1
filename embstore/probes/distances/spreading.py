"""Many small products, each on a core of its own."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import joblib
from threadpoolctl import ThreadpoolController

from embstore.compute.threads import map_ahead, thread_pool

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_THREADS = min(joblib.cpu_count(), 16)
_LIBRARIES = ThreadpoolController()  # Finding them takes longer than a small task.


def spread(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """As `map`."""
    with _LIBRARIES.limit(limits=1, user_api="blas"), thread_pool(_THREADS) as pool:
        yield from map_ahead(pool, function, items, 4 * _THREADS)
