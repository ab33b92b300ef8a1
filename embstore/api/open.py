from embstore.api._arguments import store_of
from embstore.api._keywords import Location
from embstore.api._public import public
from embstore.store.read.reader import Store


@public
def open(location: Location | None = None) -> Store:
    """Open a read-only snapshot of a store: by default `$EMBSTORE_STORE`, else `./store`."""
    return store_of(location)
