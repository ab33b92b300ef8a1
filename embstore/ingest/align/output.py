"""The folder that `align` writes. A file that the user has changed is never replaced."""

import hashlib
import io
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import polars as pl

from embstore.ingest.align.sphinx import Result
from embstore.ingest.corpora.tree import ALIGNMENT_INDEX
from embstore.inputs.sheets import read_parquet
from embstore.schemas.errors import InputError, listing
from embstore.store.outputs import require_outside_stores
from embstore.store.write.durable import UNFINISHED, write_atomically

_JOURNAL = ".progress.sqlite"


class Output:
    """Its journal has each utterance's result, and the digest of each file that was written."""

    def __init__(self, root: Path, journal: sqlite3.Connection) -> None:
        self.root = root
        self.kept: list[str] = []
        """Files that would have been written, had the user not changed them."""
        self._journal = journal

    def aligned(self) -> set[str]:
        """The keys of the results that stand. A failure's cause may have passed."""
        return {key for (key,) in self._journal.execute("SELECT key FROM results WHERE aligned")}

    def result(self, key: str) -> Result:
        (text,) = self._journal.execute("SELECT json FROM results WHERE key = ?", [key]).fetchone()
        return Result(*json.loads(text))

    def save(self, key: str, result: Result) -> None:
        with self._journal:
            row = (key, not result.failure, json.dumps(result))
            self._journal.execute("REPLACE INTO results VALUES (?, ?, ?)", row)

    def write(self, name: str, data: bytes) -> None:
        path = self.root / name
        if path.exists():
            if (present := path.read_bytes()) == data:
                return
            ours = "SELECT 1 FROM written WHERE name = ? AND digest = ?"
            if not self._journal.execute(ours, [name, _digest(present)]).fetchone():
                self.kept.append(name)
                return
        with self._journal:  # First, so that a crash cannot make our file look like the user's.
            self._journal.execute("REPLACE INTO written VALUES (?, ?)", [name, _digest(data)])
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, data)


@contextmanager
def open_output(root: Path, index: pl.DataFrame) -> Iterator[Output]:
    require_outside_stores(root)
    _require_ours(root, index)
    root.mkdir(parents=True, exist_ok=True)
    try:
        with closing(sqlite3.connect(root / _JOURNAL, timeout=0)) as journal:
            journal.executescript(
                """PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;
                PRAGMA synchronous = NORMAL; BEGIN EXCLUSIVE;
                CREATE TABLE IF NOT EXISTS results (key PRIMARY KEY, aligned, json);
                CREATE TABLE IF NOT EXISTS written (name, digest, PRIMARY KEY (name, digest));
                COMMIT"""
            )
            index.write_parquet(buffer := io.BytesIO())
            write_atomically(root / ALIGNMENT_INDEX, buffer.getvalue())
            yield Output(root, journal)
    except sqlite3.DatabaseError as error:
        raise InputError(
            f"{root / _JOURNAL} cannot be used: {error}. If no other align is writing there, "
            "delete it. The TextGrids stay as they are."
        ) from error


def _require_ours(root: Path, index: pl.DataFrame) -> None:
    """The folder must be new, or hold this aligner's work on this corpus."""
    if (root / ALIGNMENT_INDEX).exists():
        before = read_parquet(root / ALIGNMENT_INDEX)
        if before["aligner"][0] != index["aligner"][0]:
            raise InputError(f"{root} is for {before['aligner'][0]}. Choose another --out.")
        if set(before["recording"]).isdisjoint(index["recording"]):
            raise InputError(f"{root} holds another corpus's alignment. Choose another --out.")
    elif others := sorted(path.name for path in root.glob("[!.]*") if path.suffix != UNFINISHED):
        raise InputError(f"{root} has other files: {listing(others)}. Give a new folder as --out.")


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
