"""Read access to the files of a store, wherever they are."""

import hashlib
import io
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import polars as pl

from embstore.compute.forks import never_in_a_fork
from embstore.schemas.errors import StoreError
from embstore.schemas.manifest import MANIFEST, Manifest, TableFile

if TYPE_CHECKING:
    from embstore.store.backends.client import Server
    from embstore.store.format.chunks import Bytes


class Ranges(NamedTuple):
    """Of the bytes of one file, by its path in the store."""

    path: str
    starts: list[int]
    sizes: list[int]


class Storage(ABC):
    """Everything that a reader fetches goes through here. It can be sent to a Dask worker."""

    READS_AT_ONCE: ClassVar[int] = 2
    """One reads while the other decodes. More would only wait for the interpreter's lock."""

    @abstractmethod
    def describe(self, path: str = "") -> str:
        """For messages and results files, so it never holds a credential."""

    @abstractmethod
    def read_all(self, paths: Sequence[str]) -> list[bytes | None]:
        """Whole files, with None for one that does not exist."""

    @abstractmethod
    def read_into(self, files: Sequence[Ranges], out: Bytes) -> None:
        """End to end. A file that is missing or too short is an error."""

    @property
    def service(self) -> Server | None:
        """The server that pools for this store, if there is one."""
        return None

    def read(self, path: str) -> bytes | None:
        return self.read_all([path])[0]

    def read_manifest(self) -> Manifest | None:
        data = self.read(MANIFEST)
        return None if data is None else Manifest.from_json(data, self.describe(MANIFEST))

    @never_in_a_fork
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
        if path.startswith(("/", "\\")) or path[1:2] == ":" or ".." in re.split(r"[/\\]", path):
            raise StoreError(
                f"The manifest of {self.describe()} names a file outside the store: {path}"
            )
        return path


def fault(data: bytes | None, sha256: str, size: int | None = None) -> str | None:
    """What is wrong with a file's content, if anything."""
    if data is None:
        return "missing"
    if size not in (None, len(data)):
        return f"{len(data):,} bytes long, and should be {size:,}"
    return None if hashlib.sha256(data).hexdigest() == sha256 else "damaged"
