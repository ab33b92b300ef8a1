"""Token finders. Each is one file with a function from annotation tables to `Found`."""

import inspect
from collections.abc import Callable
from pathlib import Path

from embstore.probes.finders.ccr import find_clusters
from embstore.probes.finders.found import Found
from embstore.schemas.errors import InputError, listing
from embstore.schemas.sheets import read_sheet, require_filled, require_unique
from embstore.schemas.tables import Annotations
from embstore.schemas.tokens import complete_tokens

FINDERS: dict[str, Callable[..., Found]] = {"ccr": find_clusters}


def find(annotations: Annotations, name: str, **options: object) -> Found:
    """Run the finder of this name, or read the sheet at this path."""
    finder = FINDERS.get(name)
    if finder is None and not Path(name).is_file():
        raise InputError(f'"{name}" is neither a file nor a token finder ({listing(FINDERS)}).')
    known = [] if finder is None else list(inspect.signature(finder).parameters)[1:]
    if unknown := options.keys() - known:
        raise InputError(f"{name} has no option {listing(unknown)}. It has {listing(known, 20)}.")
    if finder is not None:
        return finder(annotations, **options)
    tokens = complete_tokens(read_sheet(Path(name)), annotations.utterances)
    for column in ("token", "speaker"):
        require_filled(tokens, column, name)
    require_unique(tokens, "token", name)
    return Found(tokens)
