from embstore.api._arguments import StoreLike, names, root_of
from embstore.api._keywords import Names
from embstore.api._public import UsageError, public
from embstore.store.maintain import removal


@public
def remove(
    store: StoreLike = None, *, models: Names = (), speakers: Names = (), superseded: bool = False
) -> removal.Removed:
    """Delete models or speakers from the store and its disk, and reclaim what is superseded."""
    models, speakers = names(models), names(speakers)
    if not (models or speakers or superseded):
        raise UsageError("Say what to remove: --model, --speaker or --superseded.")
    return removal.remove(root_of(store), models=models, speakers=speakers)
