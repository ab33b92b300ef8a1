from embstore.api._arguments import Location, store_of
from embstore.api._errors import our_errors
from embstore.store.read.reader import Store


@our_errors()
def open(location: Location | None = None) -> Store:
    """Open a read-only snapshot of a store: by default `$EMBSTORE_STORE`, else `./store`."""
    return store_of(location)
