"""The audio files of a corpus: their content, and their places below it as digests."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

import polars as pl

from embstore.compute.devices import cores
from embstore.compute.threads import map_ahead, thread_pool
from embstore.ingest.corpora.corpus import Corpus
from embstore.ingest.fingerprints import content_digest, digest, stamp
from embstore.ingest.paths import below
from embstore.schemas.errors import InputError
from embstore.schemas.grid import to_samples
from embstore.schemas.manifest import place_digest
from embstore.schemas.tables import SOURCES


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


def fingerprint_files(paths: list[str], stored: pl.DataFrame) -> pl.DataFrame:
    """`path, file, stamp, content`. Only files that the store has not seen as they are get read."""
    known = {
        (file, seen): content
        for file, seen, content in stored.select("file", "stamp", "content").unique().iter_rows()
    }

    def fingerprint(path: str) -> tuple[str, str, str, str]:
        file, seen = place_digest(Path(path)), stamp(Path(path))
        return path, file, seen, known.get((file, seen)) or content_digest(Path(path))

    def fingerprint_some(first: int) -> list[tuple[str, str, str, str]]:
        return [fingerprint(path) for path in paths[first : first + 16]]

    with thread_pool(cores()) as pool:
        groups = map_ahead(pool, fingerprint_some, range(0, len(paths), 16), 2 * cores())
        rows = [row for group in groups for row in group]
    schema = dict.fromkeys(("path", "file", "stamp", "content"), pl.String)
    return pl.DataFrame(rows, schema=schema, orient="row")


def source_table(corpus: Corpus, files: pl.DataFrame) -> pl.DataFrame:
    """A row of `sources` for each utterance. Its `audio` is what features are keyed by."""
    spans = corpus.utterances.select("utterance", to_samples(pl.col("start", "end")))
    # Features of an MP3 that were stored on libsndfile's clock have a key without this mark.
    mp3s = [path for path, each in corpus.recordings.items() if each.mp3]
    clock = pl.when(pl.col("path").is_in(mp3s)).then(pl.lit("praat"))
    return (
        spans.hstack(corpus.audio)
        .join(files, on="path", how="left", maintain_order="left")
        .with_columns(
            corpus=pl.lit(place_digest(corpus.root)),
            audio=pl.concat_str(
                "content", "start", "end", "channel", clock, separator=":", ignore_nulls=True
            ),
        )
        .select(SOURCES.names())
    )
