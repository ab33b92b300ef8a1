"""Which of a store's corpora a path is or lies in, and its reading with their options."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import polars as pl

from embstore.ingest.catalog.audio_files import (
    Fingerprints,
    audio_keys,
    content_in_key,
    item,
    with_trails,
)
from embstore.ingest.catalog.request import Options, Request, as_options, command_line, recall
from embstore.ingest.corpora import read_corpus
from embstore.ingest.corpora.corpus import Corpus
from embstore.ingest.corpora.reading import Reading
from embstore.ingest.corpora.sidecars import annotation_files
from embstore.ingest.corpora.tree import ALIGNMENT_INDEX, Tree
from embstore.ingest.fingerprints import digest
from embstore.ingest.paths import absolute, below
from embstore.inputs.sheets import SHEET_SUFFIXES
from embstore.schemas.errors import InputError
from embstore.schemas.manifest import CorpusEntry, place_digest
from embstore.schemas.tables import WITHDRAWN_TABLE, among
from embstore.store.maintain.holdings import known_corpora, whole_table
from embstore.store.read.reader import Store


@dataclass(frozen=True)
class Found:
    """A corpus that has been read whole."""

    corpus: Corpus
    root: Path
    reading: Reading
    earlier: list[CorpusEntry]
    """The stored corpora that it is, or has taken in. It goes on under the first one's id."""
    subset: Path | None = None
    """The folder or file inside it that the user named."""

    @property
    def top(self) -> Path:
        """What the paths of its audio are counted from."""
        return absolute(self.reading.audio) if self.reading.audio else _folder(self.root)

    @property
    def options(self) -> dict[str, Options]:
        earlier = self.earlier[0].options if self.earlier else {}
        return earlier | {_layout(self.root): as_options(self.reading, _folder(self.root))}

    def audio_of_subset(self) -> set[str]:
        """The files that lie in the subset, or whose annotations do."""
        assert self.subset
        tree = Tree(self.root, self.reading.audio)
        paths = {*map(Path, self.corpus.audio["path"]), *tree.sounds}
        found = {path for path in paths if path.is_relative_to(self.subset)}
        for path in annotation_files(tree, self.reading.format):
            with suppress(InputError):
                if path.is_relative_to(self.subset) and (sound := tree.audio_of(path)):
                    found.add(sound)
        return set(map(str, found))


def find_corpus(store: Store, path: Path, request: Request, files: Fingerprints) -> Found:
    """Read the corpus, and tell which stored one it is: by its place, or else by its audio."""
    path, corpora = absolute(path), known_corpora(store)
    places = {each.place: each for each in corpora}
    for outer in reversed(path.parents):
        entry = places.get(place_digest(outer))
        if entry and (found := _as_subset(path, outer, entry, request)):
            return _with_others(found, store, files)
    if entry := places.get(place_digest(path)):
        return _with_others(_read(path, [entry], request), store, files)
    if not corpora:
        return _read(path, [], request)

    try:
        plain = _read(path, [], request)
        paths = [*plain.corpus.audio["path"], *(each.audio for each in plain.corpus.failures)]
    except InputError:  # It may take the options that the store remembers.
        plain, paths = None, list(_sounds(path, corpora, request))
    ours = files.of(filter(None, paths), if_readable=True)
    if plain and _layout(path) == "table":
        # Tables may take different stretches of the same recordings, so the stretches count.
        contents = plain.corpus.by_path(dict(ours["path", "content"].rows()), pl.String)
        keys = pl.DataFrame({"content": audio_keys(plain.corpus, contents), "item": None})
        alike = _alike(keys, _recordings(store, "audio"), corpora)
    else:
        stored = _recordings(store, "content")
        top = absolute(request.reading.audio or _folder(path))
        alike = _alike(with_trails(ours, top).select("content", item()), stored, corpora)
        for entry in alike.copy():
            theirs = stored.filter(corpus=entry.id)
            if moved := _moved_root(path, ours, theirs):
                if _has_more(moved, path, theirs) and (
                    found := _as_subset(path, moved, entry, request)
                ):
                    return found
                if not theirs["content"].is_in(ours["content"].implode()).all():
                    alike.remove(entry)  # A copy of one of its folders does not stand for it.
    if plain and not any(each.options.get(_layout(path)) for each in alike):
        return replace(plain, earlier=alike)
    return _read(path, alike, request)


def _read(root: Path, earlier: list[CorpusEntry], request: Request) -> Found:
    reading = _reading(root, earlier, request)
    recalled = {
        name: value
        for name, value in as_options(reading, _folder(root)).items()
        if getattr(request.reading, name) != getattr(reading, name)
    }
    note = f"{root.name} is read as before, with {command_line(recalled)}."
    try:
        corpus = read_corpus(root, reading)
    except InputError as error:
        if recalled:
            raise InputError(f"{error}\n{note} --forget OPTION unsets one.") from error
        raise
    if recalled:
        corpus.notes.insert(0, note)
    return Found(corpus, root, reading, earlier)


def _reading(root: Path, earlier: list[CorpusEntry], request: Request) -> Reading:
    options = [each.options[_layout(root)] for each in earlier if _layout(root) in each.options]
    return recall(request, options, _folder(root))


def _as_subset(path: Path, root: Path, entry: CorpusEntry, request: Request) -> Found | None:
    """Take `path` as a part of `root`. The whole is read, since names and speakers depend on it."""
    if _layout(path) != "folder":
        return None
    before = entry.options.get(_layout(root))
    now = as_options(_reading(root, [entry], request), root)
    if before is not None and now.get("audio") != before.get("audio"):
        return None
    not_kept = {name: None for name, value in (before or {}).items() if value is None}
    if before is not None and before != now | not_kept:
        raise InputError(
            f"{path.name} is a part of the corpus {root}, which is read in one way throughout: "
            f"{command_line(before) or 'without options'}. To change that, ingest {root}."
        )
    found = replace(_read(root, [entry], request), subset=path)
    # An empty folder is a subset too, from which everything is gone.
    return found if found.audio_of_subset() or not Tree(path).sounds else None


def _with_others(found: Found, store: Store, files: Fingerprints) -> Found:
    """Add the corpora that have become folders of this one."""
    others = [each for each in known_corpora(store) if each not in found.earlier]
    if not others or _layout(found.root) == "table":
        return found
    ours = files.of(found.corpus.audio["path"])["content"]
    taken = _recordings(store, "content").filter(among("content", ours).mean().over("corpus") > 0.5)
    ids = set(taken["corpus"])
    return replace(found, earlier=found.earlier + [each for each in others if each.id in ids])


def _recordings(store: Store, key: str) -> pl.DataFrame:
    """`corpus, content, trail`, with what is only known from withdrawals and excerpts."""
    stored = whole_table(store, "sources").select("corpus", "trail", content=key)
    if key == "content":
        withdrawn = whole_table(store, WITHDRAWN_TABLE).drop_nulls()
        others = withdrawn.select("corpus", content=content_in_key())
        cut = store.table("excerpts").select("corpus", "content")
        stored = pl.concat([stored, others, cut], how="diagonal")
    return stored.unique(["corpus", "content"], keep="first", maintain_order=True)


def _alike(
    ours: pl.DataFrame, stored: pl.DataFrame, corpora: list[CorpusEntry]
) -> list[CorpusEntry]:
    """The corpora that share most of their audio or of ours, or half of it under the same paths."""
    count = ours["content"].n_unique()
    placed = pl.concat_str("content", "item")
    in_place = among(pl.concat_str("content", item()), ours.select(placed).to_series())
    shares = stored.group_by("corpus").agg(
        shared=among("content", ours["content"]).sum(),
        in_place=in_place.sum(),
        half=pl.min_horizontal(pl.len(), count) / 2,
    )
    alike = shares.filter(
        pl.col("shared") > 0,
        (pl.col("shared") > pl.col("half")) | (pl.col("in_place") >= pl.col("half")),
    ).sort("shared", "corpus", descending=True)
    return [each for id in alike["corpus"] for each in corpora if each.id == id]


def _moved_root(path: Path, ours: pl.DataFrame, theirs: pl.DataFrame) -> Path | None:
    """The folder above `path` below which our files have the paths that the store knows."""
    shared = ours.join(theirs.select("content", item()), on="content").select("path", "item").rows()
    for outer in path.parents:
        if 2 * sum(digest(below(file, outer)) == known for file, known in shared) > len(shared):
            return outer
    return None


def _has_more(root: Path, path: Path, theirs: pl.DataFrame) -> bool:
    """Whether anything else of the corpus lies beside the way from `root` to `path`."""
    known = set(theirs["trail"].drop_nulls().str.split("/").explode())
    way = [each for each in (path, *path.parents) if each.parent.is_relative_to(root)]
    beside = (other for each in way for other in each.parent.iterdir() if other != each)
    return any(digest(below(other, root)) in known for other in beside)


def _sounds(path: Path, corpora: list[CorpusEntry], request: Request) -> Iterator[Path]:
    yield from Tree(path, request.reading.audio).sounds
    for entry in corpora:
        audio = entry.options.get(_layout(path), {}).get("audio")
        if isinstance(audio, str):
            yield from Tree(path, _folder(path) / audio).sounds


def _layout(root: Path) -> str:
    """What options are remembered under: a folder's do not suit its alignment, or a table."""
    if root.name == ALIGNMENT_INDEX or (root / ALIGNMENT_INDEX).is_file():
        return "aligned"
    return "table" if root.suffix.lower() in SHEET_SUFFIXES and root.is_file() else "folder"


def _folder(root: Path) -> Path:
    return root if root.is_dir() else root.parent
