"""Digests that tell whether audio or weights are the ones seen before."""

import hashlib
import os
from pathlib import Path

import polars as pl

from embstore.compute.devices import cores
from embstore.compute.threads import map_ahead, thread_pool
from embstore.ingest.corpora.corpus import Corpus
from embstore.schemas.errors import InputError
from embstore.schemas.grid import to_samples
from embstore.schemas.tables import SOURCES


def digest(*values: object) -> str:
    return hashlib.sha256(os.fsencode("\0".join(map(str, values)))).hexdigest()[:32]


def content_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except OSError as error:
        raise InputError(f"{path.name} cannot be read: {error.strerror}.") from error


def place_digest(path: Path) -> str:
    """Stands for a path, which a store must not hold."""
    return digest(os.path.realpath(path))


def stamp(path: Path) -> str:
    """Changes whenever the file does: `cp -p` can set mtime back, but not ctime."""
    try:
        status = path.stat()
    except OSError as error:
        raise InputError(f"{path.name} cannot be read: {error.strerror}.") from error
    return digest(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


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
