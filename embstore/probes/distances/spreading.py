"""Many small products, each on a core of its own."""

from collections.abc import Callable, Iterable, Iterator

import joblib
from threadpoolctl import ThreadpoolController

from embstore.compute.threads import map_ahead, thread_pool

_THREADS = min(joblib.cpu_count(), 16)
_LIBRARIES = ThreadpoolController()  # Finding them takes longer than a small task.


def spread[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """As `map`."""
    with _LIBRARIES.limit(limits=1, user_api="blas"), thread_pool(_THREADS) as pool:
        yield from map_ahead(pool, function, items, 4 * _THREADS)
