"""Finished fits on disk. Each is named by a digest of all that went into it, so none is stale."""

import hashlib
import uuid
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from functools import cache
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from embstore.probes.fit.fits import Fit, Outcome

_LIBRARIES = ("embstore", "numpy", "scikit-learn", "scipy", "torch")


def fit_keys(fits: Sequence[Fit], kept: bool = True) -> list[str]:
    """For each fit, a digest of its code, settings and inputs. A shared array is read once.

    Unless fits are `kept` on disk, a digest only saves a repeat within the run. A closed form is
    quicker to repeat than to digest, so it then gets a random key, as a user's estimator does.
    """
    arrays: dict[int, str] = {}

    def named(value: object) -> object:
        if isinstance(value, np.ndarray):
            if id(value) not in arrays:
                digest = hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()
                arrays[id(value)] = f"{value.dtype}{value.shape}{digest}"
            return arrays[id(value)]
        if is_dataclass(value):
            own = [getattr(value, each.name) for each in fields(value) if each.compare]
            return type(value).__name__, named(own)
        return [*map(named, value)] if isinstance(value, list | tuple) else value

    return [
        hashlib.sha256(_code() + repr(named(fit)).encode()).hexdigest()[:32]
        if fit.estimator.CACHED and (kept or fit.estimator.SHOWN != "moments")
        else uuid.uuid4().hex
        for fit in fits
    ]


def load_outcome(folder: Path, key: str) -> Outcome | None:
    """None if it is missing or damaged."""
    try:
        with np.load(BytesIO((folder / f"{key}.npz").read_bytes())) as saved:
            return dict(saved)
    except FileNotFoundError, BadZipFile, EOFError, KeyError, ValueError:
        return None


def save_outcome(folder: Path, key: str, outcome: Outcome) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f"draft-{uuid.uuid4().hex}.npz"
    # In one write, since each call to the system makes this thread wait for those that fit.
    np.savez(whole := BytesIO(), **outcome)  # type: ignore[arg-type]
    draft.write_bytes(whole.getbuffer())
    draft.replace(folder / f"{key}.npz")


@cache
def _code() -> bytes:
    """All of the package, since a fit depends on whatever its estimator comes to import."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[2].rglob("*.py")))
    return hashlib.sha256(b"".join(sources) + " ".join(map(version, _LIBRARIES)).encode()).digest()
