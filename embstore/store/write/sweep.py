"""Deleting what the committed manifest does not name. Only the writer may do this."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from embstore.schemas.manifest import FeatureSet, Manifest
from embstore.store.format import layout
from embstore.store.read.reader import Store
from embstore.store.write.durable import UNFINISHED


def sweep_uncommitted(root: Path, manifest: Manifest) -> None:
    """What a killed writer left. No reader's snapshot of the present sets can name any of it."""
    shutil.rmtree(root / layout.STAGING, ignore_errors=True)
    live = {each.id for each in manifest.sets}
    for group in (root / layout.HIERARCHY).glob("*/"):
        if re.fullmatch(layout.SET_ID, group.name) and group.name not in live:
            shutil.rmtree(group)
    for feature_set in manifest.sets:
        for position, path in _shard_files(root, feature_set):
            if position >= feature_set.next_position:
                path.unlink()


def sweep_shards(root: Path, store: Store, feature_set: FeatureSet) -> None:
    """Those that were dropped. A reader that still wants one gets an error."""
    live = set(store.shards(feature_set)["position"])
    for position, path in _shard_files(root, feature_set):
        if position not in live:
            path.unlink()


def sweep_tables(root: Path, manifest: Manifest) -> None:
    """Those that were replaced. A reader that has yet to load one gets an error."""
    live = {file.path for file in manifest.files}
    for path in (root / layout.TABLES).iterdir():
        name = f"{layout.TABLES}/{path.name}"
        if re.fullmatch(layout.TABLE_PATH, name.removesuffix(UNFINISHED)) and name not in live:
            path.unlink()


def sweep_personal(root: Path, store: Store) -> None:
    """Replaced tables with names or cells that the store has dropped. Readers may want the rest."""
    live = {root / file.path for file in store.manifest.files}
    for path in set((root / layout.TABLES).glob("metadata-*")) - live:
        path.unlink()
    for path in set((root / layout.TABLES).glob("utterances-*")) - live:
        try:
            old = pl.read_parquet(path, glob=False).drop("utterance", "recording", "start", "end")
            rest = old.join(store.utterances, on=old.columns, how="anti", nulls_equal=True)
            is_covered = rest.is_empty()
        except pl.exceptions.PolarsError:  # It has other columns, or is damaged.
            is_covered = False
        if not is_covered:
            path.unlink()


def _shard_files(root: Path, feature_set: FeatureSet) -> Iterator[tuple[int, Path]]:
    for path in (root / layout.array_path(feature_set)).glob("c.*"):
        if match := re.fullmatch(layout.SHARD_NAME, path.name):
            yield int(match[1]), path
