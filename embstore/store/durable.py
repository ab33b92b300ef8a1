"""File operations that survive a power cut."""

import os
from pathlib import Path

UNFINISHED = ".tmp"


def write_atomically(path: Path, data: bytes) -> None:
    """Readers see the old file or the new one, never a mixture."""
    draft = path.with_name(path.name + UNFINISHED)
    draft.write_bytes(data)
    sync(draft)
    draft.replace(path)
    sync(path.parent)


def sync(path: Path) -> None:
    """Flush a file, or a folder's list of files."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
