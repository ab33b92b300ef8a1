"""What a command writes under `--out`. It replaces only what the same command wrote.

A hidden file in the folder has a receipt for each file: its command, name and digest. Files are
made in a draft folder and then moved, so a failure or a refusal changes nothing.
"""

import errno
import hashlib
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from embstore.schemas.errors import InputError, listing
from embstore.schemas.manifest import MANIFEST
from embstore.store.write.durable import sync

RECEIPTS = ".embstore-written"
DRAFT = ".embstore-draft-"

_STORE_HEADER = re.compile(rb'\{\s*"format":\s*"embstore"')


@contextmanager
def output_file(path: Path, command: str, inputs: Iterable[str | Path] = ()) -> Iterator[Path]:
    """Yields the path of a draft, which becomes `path` when the block ends without an error."""
    receipts = Receipts(path.parent, command, inputs)
    with _drafting(receipts, [path.name]) as drafts:
        yield drafts / path.name
        receipts.move_in(drafts, [path.name])


@contextmanager
def output_folder(
    folder: Path,
    command: str,
    inputs: Iterable[str | Path] = (),
    *,
    expected: Collection[str] = (),
    last: str | None = None,
) -> Iterator[Path]:
    """Yields a draft folder, whose files take the place of all that the command wrote before.

    The `expected` names are checked before the work begins. `last` marks a complete folder.
    """
    receipts = Receipts(folder, command, inputs)
    with _drafting(receipts, {*expected, *receipts.digests()}) as drafts:
        yield drafts
        names = sorted(files_under(drafts), key=lambda name: name == last)
        receipts.move_in(drafts, names, clear=True)


def require_outside_stores(folder: Path) -> None:
    for each in (resolved := folder.resolve(), *resolved.parents):
        with suppress(OSError), (each / MANIFEST).open("rb") as manifest:
            if _STORE_HEADER.match(manifest.read(100)):
                raise InputError(f"{folder} is inside the store {each}. Choose another --out.")


def files_under(folder: Path) -> list[str]:
    """The paths of all files but hidden ones, relative to the folder."""
    return [each.relative_to(folder).as_posix() for each in folder.rglob("[!.]*") if each.is_file()]


class Receipts:
    """What one command has written in one folder."""

    def __init__(self, folder: Path, command: str, inputs: Iterable[str | Path] = ()) -> None:
        self.folder, self._command = folder, command
        self._inputs = {Path(each).resolve() for each in inputs}

    def digests(self) -> dict[str, set[str]]:
        """For each file's name, the digests of all versions that the command has written."""
        found: dict[str, set[str]] = {}
        with suppress(FileNotFoundError):
            for line in (self.folder / RECEIPTS).read_bytes().splitlines():
                with suppress(ValueError, TypeError):  # A damaged receipt proves nothing.
                    command, name, digest = json.loads(line)
                    # A folder from someone else must not be able to name files outside it.
                    inside = (self.folder / name).resolve().is_relative_to(self.folder.resolve())
                    if command == self._command and inside:
                        found.setdefault(name, set()).add(digest)
        return found

    def add(self, files: Path, names: Iterable[str]) -> None:
        """Write a receipt for each of these files, which lie in the folder `files`."""
        lines = [json.dumps([self._command, name, _digest(files / name)]) + "\n" for name in names]
        with (self.folder / RECEIPTS).open("ab") as receipts:
            receipts.write("".join(lines).encode())

    def foreign(self, names: Iterable[str]) -> list[str]:
        """Those of these files that exist, and are not as the command wrote them."""
        known = self.digests()
        paths = {name: self.folder / name for name in sorted(names)}
        return [
            name
            for name, path in paths.items()
            if os.path.lexists(path)
            and not (name in known and path.is_file() and _digest(path) in known[name])
        ]

    def require_replaceable(self, names: Collection[str]) -> None:
        for path in (self.folder / name for name in names):
            if path.resolve() in self._inputs:
                raise InputError(f"{path} is a sheet that this reads. Choose another --out.")
        if foreign := self.foreign(names):
            raise InputError(
                f"embstore {self._command} replaces only its own files, as it wrote them, and so "
                f"not {listing(self.folder / name for name in foreign)}. "
                "Choose another --out, or move what is in the way."
            )

    def move_in(self, drafts: Path, names: list[str], *, clear: bool = False) -> None:
        """Put drafts in their places. `clear` first deletes what the command wrote before."""
        with (self.folder / RECEIPTS).open("ab") as turn:
            # Without locks, as on Windows, only runs that end together can mix.
            with suppress(ImportError, OSError):
                import fcntl

                fcntl.flock(turn, fcntl.LOCK_EX)
            earlier = self.digests() if clear else {}
            self.require_replaceable({*names, *earlier})
            self.add(drafts, names)  # First, so that a crash cannot make our file look foreign.
            for name in sorted(earlier, key=lambda name: name not in names[-1:]):
                (self.folder / name).unlink(missing_ok=True)
            for name in names:
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                sync(drafts / name)
                (drafts / name).replace(self.folder / name)


@contextmanager
def _drafting(receipts: Receipts, names: Collection[str]) -> Iterator[Path]:
    require_outside_stores(receipts.folder)
    receipts.require_replaceable(names)
    receipts.folder.mkdir(parents=True, exist_ok=True)
    try:
        with TemporaryDirectory(prefix=DRAFT, dir=receipts.folder) as drafts:
            yield Path(drafts)
    except OSError as error:
        # A full disk names no file, and a folder that cannot be written names our draft.
        if error.errno in (errno.ENOSPC, errno.EDQUOT) or DRAFT in str(error.filename):
            error.filename = str(receipts.folder.absolute())
        raise


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
