"""A store in a folder, and how a folder is told from a URL."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from os import PathLike
from pathlib import Path

from embstore.schemas.errors import InputError, StoreError
from embstore.store.backends.storage import Range, Storage


@dataclass(frozen=True)
class Files(Storage):
    root: Path

    def describe(self, path: str = "") -> str:
        return str(self.root / path)

    def read_all(self, paths: Sequence[str]) -> list[bytes | None]:
        return [data for path in paths for data in self._read(path, [(path, 0, -1)])]

    def read_ranges(self, ranges: Sequence[Range]) -> Iterator[bytes | None]:
        """One at a time, so that each is used while it is still in the processor's cache."""
        for path, of_file in groupby(ranges, itemgetter(0)):
            yield from self._read(path, list(of_file))

    def _read(self, path: str, ranges: Sequence[Range]) -> Iterator[bytes | None]:
        try:
            with (self.root / self.inside(path)).open("rb", buffering=0) as file:
                for _, start, size in ranges:
                    file.seek(start)
                    yield file.read(size)
        except (FileNotFoundError, NotADirectoryError):
            yield from [None] * len(ranges)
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
