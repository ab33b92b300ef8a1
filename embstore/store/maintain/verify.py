"""Checking every file of a store against its manifest, and dropping what is damaged."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from embstore.schemas.errors import StoreError, counted
from embstore.schemas.manifest import FeatureSet, TableFile
from embstore.schemas.tables import INDEX, SHARDS, WITHDRAWN_TABLE, among
from embstore.store.backends.storage import Storage, fault
from embstore.store.format import layout
from embstore.store.format.layout import shards_of
from embstore.store.read.reader import Store
from embstore.store.write import hierarchy
from embstore.store.write.sweep import sweep_shards
from embstore.store.write.writer import open_writer

_FILES_AT_ONCE = 8
_ANNOTATIONS = ("utterances", "words", "phones", "sources")

Advance = Callable[[int], None]
"""Told of the bytes of shards as they are checked."""


@dataclass(frozen=True)
class Problem:
    path: str
    state: str
    """Such as "missing"."""
    effect: str
    model: str | None = None
    utterances: tuple[str, ...] = ()
    """The utterances whose features it spoils, where they can be named."""


def verify(store: Store, advance: Advance = lambda size: None) -> list[Problem]:
    """Read the whole store. This takes no lock and writes nothing."""
    problems = [
        Problem(file.path, state, _table_effect(name))
        for name, file in store.manifest.tables.items()
        if (state := _table_fault(store.files, file))
    ]
    for feature_set in store.manifest.sets:
        problems += _check_set(store, feature_set, advance)
    return list({problem.path: problem for problem in problems}.values())  # Sets share one file.


def repair(root: Path, advance: Advance = lambda size: None) -> list[Problem]:
    """Drop whatever is damaged, so that the next ingest writes it again, and return that."""
    with open_writer(root, create=False) as writer:
        store = writer.store
        problems = verify(store, advance)
        bad = {problem.path for problem in problems}
        tables = {name for name, file in store.manifest.tables.items() if file.path in bad}
        if WITHDRAWN_TABLE in tables:
            raise StoreError(
                f"{store.files.describe(store.manifest.tables[WITHDRAWN_TABLE].path)} lists the "
                "speakers who withdrew, and cannot be made again. Restore it from a copy."
            )
        # Utterances without their words would pass for a smaller corpus, so these go together.
        writer.drop_tables({*tables, *_ANNOTATIONS} if tables & set(_ANNOTATIONS) else tables)
        spoilt = {problem.model for problem in problems}
        for feature_set in store.manifest.sets:
            # Sets with equal rows share a table, which is reported for only one of them.
            own = {file.path for file in (*feature_set.index, *feature_set.shards)}
            if feature_set.name not in spoilt and not own & bad:
                continue
            index, shards = _sound_tables(store.files, feature_set, bad)
            paths = [layout.shard_path(feature_set, each) for each in shards["position"]]
            shards = shards.filter(pl.Series([path not in bad for path in paths], dtype=pl.Boolean))
            lost = _outside(feature_set, index, shards)
            writer.keep(feature_set.id, index.filter(~among("offset", lost["offset"])), shards)
            hierarchy.create_group(writer.root, feature_set)
        writer.commit()
        for file in set(store.manifest.files).difference(writer.manifest.files):
            if file.path in bad and re.fullmatch(layout.TABLE_PATH, file.path):
                (writer.root / file.path).unlink(missing_ok=True)
        for feature_set in writer.manifest.sets:
            sweep_shards(writer.root, writer.store, feature_set)
    return problems


def _check_set(store: Store, feature_set: FeatureSet, advance: Advance) -> Iterator[Problem]:
    files, model = store.files, feature_set.name
    states = {
        file.path: state
        for file in (*feature_set.index, *feature_set.shards)
        if (state := _table_fault(files, file))
    }
    index, shards = _sound_tables(files, feature_set, set(states))
    for file in feature_set.index:
        if file.path in states:
            effect = f"It placed the features of {counted(file.rows, 'utterance')} or clips."
            yield Problem(file.path, states[file.path], effect, model)
    for file in feature_set.shards:
        if file.path in states:
            unchecked = _outside(feature_set, index, shards)["utterance"]
            yield _spoiling(file.path, states[file.path], model, unchecked)

    def check(record: tuple[int, int, str]) -> str | None:
        position, size, digest = record
        state = fault(files.read(layout.shard_path(feature_set, position)), digest, size)
        advance(size)
        return state

    with ThreadPoolExecutor(_FILES_AT_ONCE) as pool:
        faults = list(pool.map(check, shards.select("position", "bytes", "sha256").rows()))
    found = shards.with_columns(state=pl.Series(faults, dtype=pl.String)).drop_nulls("state")
    held = shards_of(feature_set, index).group_by("position").agg("utterance")
    found = found.join(held, on="position", how="left", maintain_order="left")
    for position, state, names in found.select("position", "state", "utterance").rows():
        yield _spoiling(layout.shard_path(feature_set, position), state, model, names or [])

    for path in _unsound_metadata(files, feature_set):
        yield Problem(
            path, "missing or damaged", "Only readers other than embstore need it.", model
        )


def _unsound_metadata(files: Storage, feature_set: FeatureSet) -> Iterator[str]:
    """The paths of the files that describe the set to Zarr, and are not as we write them."""
    fixed = hierarchy.fixed_files(feature_set)
    yield from (path for path, data in fixed.items() if files.read(path) != data)
    for path in hierarchy.growing_files(feature_set, 0):
        data = files.read(path)
        try:
            # A running ingest may have made room for more shards than this snapshot has.
            shards = _rows(json.loads(data or b"")) // feature_set.shard_frames
            sound = data == hierarchy.growing_files(feature_set, shards)[path]
        except ValueError, LookupError, TypeError, AttributeError, StopIteration:
            shards, sound = 0, False
        if not sound or shards < feature_set.next_position:
            yield path


def _rows(document: dict[str, Any]) -> int:
    """The length of the array that this `zarr.json` describes, or has as its first member."""
    if "shape" not in document:
        document = next(iter(document["consolidated_metadata"]["metadata"].values()))
    return int(document["shape"][0])


def _sound_tables(
    files: Storage, feature_set: FeatureSet, bad: set[str]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    def sound(listed: Sequence[TableFile], schema: pl.Schema) -> pl.DataFrame:
        return files.read_table([file for file in listed if file.path not in bad], schema)

    return sound(feature_set.index, INDEX), sound(feature_set.shards, SHARDS)


def _outside(feature_set: FeatureSet, index: pl.DataFrame, shards: pl.DataFrame) -> pl.DataFrame:
    """The rows of the index that need a shard other than these."""
    return shards_of(feature_set, index).filter(~among("position", shards["position"]))


def _spoiling(path: str, state: str, model: str, utterances: Iterable[str]) -> Problem:
    names = tuple(sorted(set(utterances)))
    return Problem(path, state, f"It spoils {counted(len(names), 'utterance')}.", model, names)


def _table_fault(files: Storage, file: TableFile) -> str | None:
    return fault(files.read(file.path), file.sha256)


def _table_effect(name: str) -> str:
    if name in _ANNOTATIONS:
        return "After a repair, ingest each corpus again to bring back its annotations."
    if name.startswith("metadata"):
        return "After a repair, give the sheet again with ingest --metadata."
    return f"It is the table {name}."
