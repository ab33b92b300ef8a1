"""The audio files of a corpus: their content, and their places below it as digests."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

import polars as pl

from embstore.ingest.fingerprints import digest, fingerprint_files
from embstore.schemas.errors import InputError


class Fingerprints:
    """Reads each file at most once, and none that the store has seen as it is."""

    def __init__(self, sources: pl.DataFrame) -> None:
        self._stored = sources
        self._seen = fingerprint_files([], sources.clear())

    def of(self, paths: Iterable[object]) -> pl.DataFrame:
        """`path, file, stamp, content`."""
        wanted = pl.Series(list(dict.fromkeys(map(str, paths))), dtype=pl.String)
        if new := wanted.filter(~wanted.is_in(self._seen["path"].implode())).to_list():
            self._seen = pl.concat([self._seen, fingerprint_files(new, self._stored)])
        return self._seen.filter(pl.col("path").is_in(wanted.implode()))

    def of_readable(self, paths: Iterable[object]) -> pl.DataFrame:
        """Less those that are out of reach."""
        with suppress(InputError):
            return self.of(paths := [path for path in paths if os.access(str(path), os.R_OK)])
        found = [self._seen.clear()]
        for path in paths:
            with suppress(InputError):
                found.append(self.of([path]))
        return pl.concat(found)


def below(path: str | Path, top: Path) -> str:
    written, prefix = str(path), f"{top}/"
    return written[len(prefix) :] if written.startswith(prefix) else os.path.relpath(path, top)


def with_trails(files: pl.DataFrame, top: Path) -> pl.DataFrame:
    """Digests, since the names of folders and files can be those that a sheet replaces."""

    @cache
    def trail(item: str) -> list[str]:
        return [*trail(item.rpartition("/")[0]), digest(item)] if item else []

    trails = ["/".join(trail(below(path, top))) for path in files["path"]]
    return files.with_columns(trail=pl.Series(trails, dtype=pl.String))


def item() -> pl.Expr:
    """Stands for a file's path below its corpus."""
    return pl.col("trail").str.extract("[^/]+$", 0).alias("item")


def is_within(places: Iterable[str | Path], top: Path) -> pl.Expr:
    """Whether a file is at or under one of these. Null where the store does not know."""
    digests = pl.Series([digest(below(place, top)) for place in places], dtype=pl.String)
    return (
        pl.col("trail").str.split("/").list.eval(pl.element().is_in(digests.implode())).list.any()
    )
