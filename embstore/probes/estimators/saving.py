"""A fit on disk: its arrays as safetensors and the rest as JSON, so loading one runs no code."""

import json
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from embstore.schemas.errors import InputError

_ARRAYS, _FIELDS = "fit.safetensors", "fit.json"
_KINDS: dict[str, type[Saved]] = {}


class Saved:
    """A dataclass of arrays, JSON values and others of its kind. Nothing else is ever loaded."""

    def __init_subclass__(cls) -> None:
        _KINDS[cls.__name__] = cls

    def save(self, folder: Path) -> None:
        arrays: dict[str, Any] = {}

        def packed(value: object) -> object:
            if isinstance(value, Saved):
                return {"$kind": type(value).__name__} | vars(value)
            if isinstance(value, np.ndarray):
                arrays[name := str(len(arrays))] = np.asarray(value, order="C")
                return {"$array": name}
            raise InputError(f"A {type(value).__name__} can be saved only as a pickle, so is not.")

        fields = json.dumps(self, default=packed, indent=2)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _ARRAYS).write_bytes(save(arrays))
        (folder / _FIELDS).write_text(fields, encoding="utf-8")

    @classmethod
    def load(cls, folder: Path) -> Self:
        def unpacked(table: dict[str, Any]) -> object:
            if "$array" in table:
                return arrays[table["$array"]]
            return _KINDS[table.pop("$kind")](**table) if "$kind" in table else table

        try:
            arrays = load((folder / _ARRAYS).read_bytes())
            found = json.loads((folder / _FIELDS).read_bytes(), object_hook=unpacked)
            if not isinstance(found, cls):
                raise TypeError(type(found).__name__)
        except (OSError, SafetensorError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{folder} holds no fit that can be read: {error!r}.") from error
        return found
