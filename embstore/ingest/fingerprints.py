"""Digests that tell whether audio or weights are the ones seen before."""

import hashlib
import os
from pathlib import Path

from embstore.schemas.errors import InputError


def digest(*values: object) -> str:
    return hashlib.sha256(os.fsencode("\0".join(map(str, values)))).hexdigest()[:32]


def content_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except OSError as error:
        raise InputError(f"{path.name} cannot be read: {error.strerror}.") from error


def stamp(path: Path) -> str:
    """Changes whenever the file does: `cp -p` can set mtime back, but not ctime."""
    try:
        status = path.stat()
    except OSError as error:
        raise InputError(f"{path.name} cannot be read: {error.strerror}.") from error
    return digest(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
