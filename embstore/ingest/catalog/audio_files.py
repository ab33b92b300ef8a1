"""The audio files of a corpus: their content, and their places below it as digests."""

from collections.abc import Iterable
from contextlib import nullcontext, suppress
from functools import cache
from pathlib import Path

import polars as pl

from embstore.compute.devices import cores
from embstore.compute.threads import map_ahead, thread_pool
from embstore.ingest.corpora.corpus import Corpus
from embstore.ingest.fingerprints import content_digest, digest, stamp
from embstore.ingest.paths import below
from embstore.ingest.runs import packed
from embstore.schemas.errors import InputError
from embstore.schemas.grid import to_samples
from embstore.schemas.manifest import place_digest

_FINGERPRINTS = dict.fromkeys(("path", "file", "stamp", "content"), pl.String)


class Fingerprints:
    """Reads each file at most once, and none that the store has seen as it is."""

    def __init__(self, sources: pl.DataFrame) -> None:
        stored = sources.select("file", "stamp", "content").unique().iter_rows()
        self._contents = {(file, seen): content for file, seen, content in stored}
        self._of_one = cache(self._read)

    def of(self, paths: Iterable[object], *, if_readable: bool = False) -> pl.DataFrame:
        """Each file's `path`, the digest of its place (`file`), its `stamp` and its `content`."""

        def of_some(some: list[str]) -> list[tuple[str, ...]]:
            rows = []
            for path in some:
                with suppress(InputError) if if_readable else nullcontext():
                    rows.append(self._of_one(path))
            return rows

        groups = packed(dict.fromkeys(map(str, paths)), lambda path: 1 / 16)
        with thread_pool(cores()) as pool:
            rows = [row for some in map_ahead(pool, of_some, groups, 2 * cores()) for row in some]
        return pl.DataFrame(rows, _FINGERPRINTS, orient="row")

    def _read(self, path: str) -> tuple[str, ...]:
        file, seen = place_digest(Path(path)), stamp(Path(path))
        return path, file, seen, self._contents.get((file, seen)) or content_digest(Path(path))


def with_trails(files: pl.DataFrame, top: Path) -> pl.DataFrame:
    """Add each file's `trail`: a digest for every step of its path below `top`.

    The store keeps no names of folders or files, which may be those that a sheet makes anonymous.
    """

    @cache
    def trail(item: str) -> list[str]:
        return [*trail(item.rpartition("/")[0]), digest(item)] if item else []

    trails = ["/".join(trail(below(path, top))) for path in files["path"]]
    return files.with_columns(trail=pl.Series(trails, dtype=pl.String))


def item() -> pl.Expr:
    """The last step of a `trail`, which is the digest of the file's path below its corpus."""
    return pl.col("trail").str.extract("[^/]+$", 0).alias("item")


def is_within(places: Iterable[str | Path], top: Path) -> pl.Expr:
    """Whether a file is at or under one of these. Null where the store does not know."""
    digests = pl.Series([digest(below(place, top)) for place in places], dtype=pl.String)
    return (
        pl.col("trail").str.split("/").list.eval(pl.element().is_in(digests.implode())).list.any()
    )


def audio_keys(corpus: Corpus, contents: pl.Series) -> pl.Series:
    """What each utterance's features are keyed by, given the content of its file."""
    spans = corpus.utterances.select(to_samples(pl.col("start", "end")))
    # Features of an MP3 that were stored on libsndfile's clock have a key without this mark.
    clock = corpus.by_path(
        {path: each.mp3 and "praat" for path, each in corpus.recordings.items()}, pl.String
    )
    fields = (contents, "start", "end", corpus.audio["channel"], clock.alias("clock"))
    return spans.select(audio=pl.concat_str(fields, separator=":", ignore_nulls=True))["audio"]


def content_in_key() -> pl.Expr:
    return pl.col("audio").str.extract("^([^:]+)")
