"""Paths as the user wrote them, and as the disk has them."""

import os
from pathlib import Path
from unicodedata import normalize


def absolute(path: Path) -> Path:
    """Without following links, since a link's own name and folder are the ones that count."""
    return Path(os.path.normpath(path.absolute()))


def below(path: str | Path, top: Path) -> str:
    written, prefix = str(path), f"{top}/"  # relpath is far slower.
    return written[len(prefix) :] if written.startswith(prefix) else os.path.relpath(path, top)


def as_on_disk(path: Path) -> Path:
    """Text is read composed, and the name of a file or a folder from a Mac may not be."""
    if str(path).isascii() or os.path.lexists(path):
        return path
    folder = as_on_disk(path.parent)
    decomposed = folder / normalize("NFD", path.name)
    return decomposed if os.path.lexists(decomposed) else folder / path.name
