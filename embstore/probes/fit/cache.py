"""Finished fits on disk. Each is named by a digest of all that went into it, so none is stale."""

import hashlib
import uuid
from collections.abc import Iterable
from dataclasses import fields
from functools import cache
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar
from zipfile import BadZipFile

import numpy as np

from embstore.probes.estimators import Classifier
from embstore.probes.estimators.fit import Fit, GramFit
from embstore.probes.estimators.gram import Gram

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

_LIBRARIES = ("embstore", "numpy", "scikit-learn", "scipy", "torch")


_Record = TypeVar("_Record", bound="DataclassInstance")


def fit_key(classifier: Classifier, fit: Fit | GramFit) -> str:
    parts = (vars(v).values() if isinstance(v, Gram) else [v] for v in vars(fit).values())
    return digest_of([classifier], *parts)


def digest_of(*groups: Iterable[object]) -> str:
    digest = hashlib.sha256(_code())
    for value in chain(*groups):
        if isinstance(value, np.ndarray):
            digest.update(f"{value.dtype}{value.shape}".encode())
            digest.update(np.ascontiguousarray(value).data)
        else:
            digest.update(f"{value!r};".encode())
    return digest.hexdigest()[:32]


def load_outcome(folder: Path, key: str, kind: type[_Record]) -> _Record | None:
    """None if it is missing or damaged."""
    try:
        with (folder / f"{key}.npz").open("rb") as file, np.load(file) as saved:
            return kind(**{field.name: saved[field.name] for field in fields(kind)})
    except (FileNotFoundError, BadZipFile, EOFError, KeyError, ValueError):
        return None


def save_outcome(folder: Path, key: str, outcome: "DataclassInstance") -> None:
    """Its fields are saved, and come back, as arrays."""
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f"draft-{uuid.uuid4().hex}.npz"
    np.savez_compressed(draft, **vars(outcome))
    draft.replace(folder / f"{key}.npz")


@cache
def _code() -> bytes:
    """All of the package, since a fit depends on whatever its classifier comes to import."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[2].rglob("*.py")))
    return hashlib.sha256(b"".join(sources) + " ".join(map(version, _LIBRARIES)).encode()).digest()
