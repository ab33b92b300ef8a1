"""Read access to the files of a store."""

import hashlib
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from embstore.schemas.errors import StoreError
from embstore.schemas.manifest import MANIFEST, Manifest, TableFile


@dataclass(frozen=True)
class Files:
    """Everything that a reader fetches goes through here. It can be sent to a Dask worker."""

    root: Path

    def describe(self, path: str = "") -> str:
        return str(self.root / path)

    def kvstore(self, path: str) -> dict[str, Any]:
        """A tensorstore spec for a folder of the store."""
        return {"driver": "file", "path": f"{self._resolve(path)}/"}

    def read(self, path: str, start: int = 0, size: int = -1) -> bytes | None:
        """A file or a range of it, or None if it does not exist."""
        try:
            with self._resolve(path).open("rb") as file:
                file.seek(start)
                return file.read(size)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise StoreError(f"{self.describe(path)} cannot be read: {error.strerror}.") from error

    def read_ranges(self, ranges: Iterable[tuple[str, int, int]]) -> list[bytes | None]:
        return [self.read(*request) for request in ranges]

    def read_manifest(self) -> Manifest | None:
        data = self.read(MANIFEST)
        return None if data is None else Manifest.from_json(data, self.describe(MANIFEST))

    def read_table(self, files: Sequence[TableFile], schema: pl.Schema) -> pl.DataFrame:
        """The rows of several files, each checked against its digest."""
        tables = []
        for file in files:
            data = self.read(file.path)
            if data is None or hashlib.sha256(data).hexdigest() != file.sha256:
                raise self.damage(file.path, "missing" if data is None else "damaged")
            tables.append(pl.read_parquet(io.BytesIO(data)))
        return pl.concat(tables) if tables else schema.to_frame()

    def damage(self, path: str, state: str) -> StoreError:
        return StoreError(f"{self.describe(path)} is {state}. Restore it from a copy of the store.")

    def _resolve(self, path: str) -> Path:
        if Path(path).is_absolute() or ".." in Path(path).parts:
            raise StoreError(f"The manifest of {self.root} names a file outside the store: {path}")
        return self.root / path
