"""File operations that survive a power cut."""

import os
from pathlib import Path

UNFINISHED = ".tmp"


def write_atomically(path: Path, data: bytes) -> None:
    """Readers see the old file or the new one, never a mixture."""
    draft = path.with_name(path.name + UNFINISHED)
    draft.unlink(missing_ok=True)  # A killed writer's may belong to another user.
    try:
        with draft.open("xb") as file:
            file.write(data)
        sync(draft)
        draft.replace(path)
    except BaseException as error:
        draft.unlink(missing_ok=True)
        if isinstance(error, OSError) and error.filename is None:  # A full disk names no file.
            error.filename = str(path)
        raise
    sync(path.parent)


def sync(path: Path) -> None:
    """Flush a file, or a folder's list of files."""
    is_folder = path.is_dir()
    if is_folder and not hasattr(os, "O_DIRECTORY"):  # Windows opens no folder.
        return
    descriptor = os.open(path, os.O_RDONLY if is_folder else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
