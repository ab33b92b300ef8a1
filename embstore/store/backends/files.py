"""Read access to the files of a store."""

import hashlib
import io
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

import polars as pl

from embstore.schemas.errors import InputError, StoreError
from embstore.schemas.manifest import MANIFEST, Manifest, TableFile

if TYPE_CHECKING:
    from embstore.store.backends.client import Server

Range = tuple[str, int, int]
"""A file's path in the store, a first byte and a number of bytes."""


class Storage(ABC):
    """Everything that a reader fetches goes through here. It can be sent to a Dask worker."""

    @abstractmethod
    def describe(self, path: str = "") -> str:
        """For messages and results files, so it never holds a credential."""

    @abstractmethod
    def read_all(self, paths: Sequence[str]) -> list[bytes | None]:
        """Whole files, with None for one that does not exist."""

    @abstractmethod
    def read_ranges(self, ranges: Sequence[Range]) -> Iterable[bytes | None]:
        """A range that passes the end of its file comes back short, or empty."""

    @property
    def service(self) -> "Server | None":
        """The server that pools for this store, if there is one."""
        return None

    def read(self, path: str) -> bytes | None:
        return self.read_all([path])[0]

    def read_manifest(self) -> Manifest | None:
        data = self.read(MANIFEST)
        return None if data is None else Manifest.from_json(data, self.describe(MANIFEST))

    def read_table(self, files: Sequence[TableFile], schema: pl.Schema) -> pl.DataFrame:
        """The rows of several files, each checked against its digest."""
        tables = []
        for file, data in zip(files, self.read_all([file.path for file in files]), strict=True):
            if data is None or fault(data, file.sha256):
                raise self.damage(file.path, "missing" if data is None else "damaged")
            tables.append(pl.read_parquet(io.BytesIO(data)))
        return pl.concat(tables) if tables else schema.to_frame()

    def damage(self, path: str, state: str) -> StoreError:
        removed = "If `embstore remove` ran since the store was opened, open it again. Otherwise: "
        return StoreError(
            f"{self.describe(path)} is {state}. {removed if state == 'missing' else ''}"
            "Restore it from a copy, or see what is affected with `embstore verify`."
        )

    def inside(self, path: str) -> str:
        if path.startswith("/") or ".." in PurePosixPath(path).parts:
            raise StoreError(
                f"The manifest of {self.describe()} names a file outside the store: {path}"
            )
        return path


@dataclass(frozen=True)
class Files(Storage):
    """A store in a folder."""

    root: Path

    def describe(self, path: str = "") -> str:
        return str(self.root / path)

    def read_all(self, paths: Sequence[str]) -> list[bytes | None]:
        return [data for path in paths for data in self._read(path, [None])]

    def read_ranges(self, ranges: Sequence[Range]) -> Iterator[bytes | None]:
        """One at a time, so that each is used while it is still in the processor's cache."""
        for path, of_file in groupby(ranges, itemgetter(0)):
            yield from self._read(path, list(of_file))

    def _read(self, path: str, ranges: Sequence[Range | None]) -> Iterator[bytes | None]:
        try:
            with (self.root / self.inside(path)).open("rb", buffering=0) as file:
                for each in ranges:
                    yield file.read() if each is None else os.pread(file.fileno(), each[2], each[1])
        except (FileNotFoundError, NotADirectoryError):
            yield from [None] * len(ranges)
        except OSError as error:
            raise StoreError(f"{self.describe(path)} cannot be read: {error.strerror}.") from error


def fault(data: bytes | None, sha256: str, size: int | None = None) -> str | None:
    """What is wrong with a file's content, if anything."""
    if data is None:
        return "missing"
    if size not in (None, len(data)):
        return f"{len(data):,} bytes long, and should be {size:,}"
    return None if hashlib.sha256(data).hexdigest() == sha256 else "damaged"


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
