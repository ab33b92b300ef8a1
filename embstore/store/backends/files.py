"""A store in a folder, and how a folder is told from a URL."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import FileIO
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from embstore.schemas.errors import InputError, StoreError
from embstore.store.backends.ranges import announce, read_ranges, seem_cached
from embstore.store.backends.storage import Ranges, Storage

if TYPE_CHECKING:
    from embstore.store.format.chunks import Bytes


@dataclass(frozen=True)
class Files(Storage):
    root: Path

    def describe(self, path: str = "") -> str:
        return str(self.root / path)

    def read_all(self, paths: Sequence[str]) -> list[bytes | None]:
        contents = []
        for path in paths:
            with self._opened(path) as file:
                contents.append(file.readall() if file else None)
        return contents

    def read_into(self, files: Sequence[Ranges], out: Bytes) -> None:
        rest, cached = out.data, True
        for number, (path, starts, sizes) in enumerate(files):
            with self._opened(path) as file:
                if file and cached and not (cached := seem_cached(file, starts)):
                    self._announce(files[number:])
                if file is None or not read_ranges(file, starts, sizes, rest, cached=cached):
                    raise self.damage(path, "damaged" if file else "missing")
            rest = rest[sum(sizes) :]

    def _announce(self, files: Sequence[Ranges]) -> None:
        for path, starts, sizes in files:
            with self._opened(path) as file:
                if file:
                    announce(file, starts, sizes)

    @contextmanager
    def _opened(self, path: str) -> Iterator[FileIO | None]:
        try:
            with FileIO(f"{self.root}/{self.inside(path)}") as file:
                yield file
        except FileNotFoundError, NotADirectoryError:
            yield None
        except OSError as error:
            raise StoreError(f"{self.describe(path)} cannot be read: {error.strerror}.") from error


def storage_at(location: str | PathLike[str]) -> Storage:
    if not _is_url(location):
        return Files(folder_of(location))
    from embstore.store.backends.remote import RemoteFiles

    return RemoteFiles.at(str(location))


def folder_of(location: str | PathLike[str]) -> Path:
    """For whatever cannot be done through a URL."""
    if _is_url(location):
        raise InputError("This needs the store's own folder, not a URL. Run it where the store is.")
    return Path(location).expanduser().resolve()


def _is_url(location: str | PathLike[str]) -> bool:
    # One slash will do, since that is what `Path` leaves of two.
    return re.match(r"\s*[A-Za-z][A-Za-z0-9+]+:/", str(location)) is not None
