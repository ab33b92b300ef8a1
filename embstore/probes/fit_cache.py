"""Finished fits on disk. Each is named by a digest of all that went into it, so none is stale."""

import hashlib
import inspect
import uuid
from dataclasses import fields
from functools import cache
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from zipfile import BadZipFile

import numpy as np

from embstore.probes.classifiers import Classifier
from embstore.probes.classifiers.fit import Fit, Outcome

_LIBRARIES = ("embstore", "numpy", "scikit-learn", "scipy", "torch")


def fit_key(classifier: Classifier, fit: Fit) -> str:
    digest = hashlib.sha256(f"{classifier!r}{_code(classifier.module)}".encode())
    for value in (getattr(fit, field.name) for field in fields(fit)):
        if isinstance(value, np.ndarray):
            digest.update(f"{value.dtype}{value.shape}".encode())
            digest.update(np.ascontiguousarray(value).data)
        else:
            digest.update(f"{value!r};".encode())
    return digest.hexdigest()[:32]


def load_outcome(folder: Path, key: str) -> Outcome | None:
    """None if it is missing or damaged."""
    try:
        with (folder / f"{key}.npz").open("rb") as file, np.load(file) as saved:
            return Outcome(saved["predicted"], saved["converged"].tolist())
    except (FileNotFoundError, BadZipFile, EOFError, KeyError, ValueError):
        return None


def save_outcome(folder: Path, key: str, outcome: Outcome) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f"draft-{uuid.uuid4().hex}.npz"
    np.savez_compressed(draft, predicted=outcome.predicted, converged=outcome.converged)
    draft.replace(folder / f"{key}.npz")


@cache
def _code(module: ModuleType) -> str:
    return inspect.getsource(module) + " ".join(map(version, _LIBRARIES))
