from embstore.api._arguments import Names, StoreLike, names, root_of
from embstore.api._errors import UsageError, our_errors
from embstore.store.maintain import removal


@our_errors()
def remove(
    store: StoreLike = None, *, models: Names = (), speakers: Names = (), superseded: bool = False
) -> removal.Removed:
    """Delete models or speakers from the store and its disk, and reclaim what is superseded."""
    models, speakers = names(models), names(speakers)
    if not (models or speakers or superseded):
        raise UsageError("Say what to remove: --model, --speaker or --superseded.")
    return removal.remove(root_of(store), models=models, speakers=speakers)
