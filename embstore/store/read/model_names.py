"""Which stored model a name, hub id or folder stands for."""

import os
import re
from collections.abc import Callable, Sequence

from embstore.schemas.manifest import FeatureSet, Model, place_digest


def stored_name(sets: Sequence[FeatureSet], asked: str) -> str | None:
    """Never by the last word of a path or hub id, which other weights can share."""
    if any(each.name == asked for each in sets):
        return asked
    # As for ingest, a folder comes before a hub id that is spelt the same.
    tests: list[Callable[[Model], bool]] = [
        lambda model: _is_from_folder(model, asked),
        lambda model: model.request.rpartition("=")[2] == asked,
    ]
    live = [each.model for each in sets if not each.retired]
    return next((model.name for test in tests for model in live if test(model)), None)


def _is_from_folder(model: Model, asked: str) -> bool:
    variant = re.sub("^[^:]*", "", model.name)
    folder = os.path.expanduser(asked.removesuffix(variant))  # noqa: PTH111 (Path's can raise)
    is_path = bool(folder) and "\0" not in folder and asked.endswith(variant)
    return is_path and model.origin == place_digest(folder)
