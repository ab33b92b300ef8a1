"""The commit rule: new files first, then one atomic replacement of the manifest."""

import hashlib
import io
import secrets
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import polars as pl

from embstore.schemas.manifest import (
    FORMAT_VERSION,
    MANIFEST,
    AccuracyCheck,
    CorpusEntry,
    FeatureSet,
    Manifest,
    TableFile,
)
from embstore.schemas.tables import INDEX, SHARDS, among
from embstore.store.backends.files import Files, folder_of
from embstore.store.format import layout
from embstore.store.format.clips import joined_key, split_key
from embstore.store.format.precision import INT8_ERROR
from embstore.store.format.speakers import count_origins
from embstore.store.format.voices import keyed_by_voice, voices
from embstore.store.read.reader import Store
from embstore.store.write import hierarchy
from embstore.store.write.durable import write_atomically
from embstore.store.write.lock import write_lock
from embstore.store.write.staging import StagedParcel
from embstore.store.write.sweep import sweep_uncommitted


@contextmanager
def open_writer(root: Path, *, create: bool = True) -> Iterator[Writer]:
    """Lock a store, and clear away what a killed writer left."""
    root = folder_of(root)
    if not create:
        Store.open(root)
    with write_lock(root):
        writer = Writer(root)
        try:
            yield writer
        finally:
            shutil.rmtree(root / layout.STAGING, ignore_errors=True)


class Writer:
    """Changes gather in `manifest`, and readers see them all at once after `commit`."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._files = Files(root)
        self._committed = self._files.read_manifest()
        self.manifest = self._committed or Manifest()
        self.commit()
        sweep_uncommitted(root, self.manifest)
        (root / layout.TABLES).mkdir(exist_ok=True)

    @property
    def store(self) -> Store:
        """The store as it will be after the next commit."""
        return Store(self._files, self.manifest)

    def commit(self) -> None:
        if self.manifest != self._committed:
            self.manifest = self.manifest.replace(
                version=FORMAT_VERSION, commit=self.manifest.commit + 1
            )
            write_atomically(self.root / MANIFEST, self.manifest.to_json())
            self._committed = self.manifest

    def put_tables(self, tables: Mapping[str, pl.DataFrame]) -> None:
        """Replace corpus tables. `utterances` and `sources` must come together."""
        files = {name: self._write_table(name, table) for name, table in tables.items()}
        changed = {name for name in files if files[name] != self.manifest.tables.get(name)}
        regrouped = "utterances" in changed and any(each.by_speaker for each in self.manifest.sets)
        if "sources" in changed or regrouped:
            self.relink(tables["sources"], tables.get("utterances"))
        self.manifest = self.manifest.replace(tables=self.manifest.tables | files)
        if "utterances" in tables and changed & {"utterances", "sources"}:
            utterances = tables["utterances"]
            self.manifest = self.manifest.replace(
                speakers=utterances["speaker"].n_unique(),
                speaker_origins=count_origins(utterances, tables.get("sources")),
                seconds=float((utterances["end"] - utterances["start"]).sum()),
            )

    def put_catalog(
        self, corpora: Sequence[CorpusEntry], sheets: Mapping[str, pl.DataFrame]
    ) -> None:
        """Replace the list of corpora, and all their metadata sheets."""
        stored = (name for name in self.manifest.tables if name.startswith("metadata"))
        self.drop_tables([name for name in stored if name not in sheets])
        self.put_tables(sheets)
        self.manifest = self.manifest.replace(corpora=tuple(corpora))

    def relink(self, sources: pl.DataFrame, utterances: pl.DataFrame | None = None) -> None:
        """Give each of these utterances the features of its audio, in every set."""
        store = self.store
        for feature_set in self.manifest.sets:
            old, new = store.table("sources"), sources
            if feature_set.by_speaker:
                old = keyed_by_voice(old, voices(store.utterances, old))
                speakers = store.utterances if utterances is None else utterances
                new = keyed_by_voice(new, voices(speakers, new))
            self._relink(feature_set, new, old["audio"])

    def use_set(self, feature_set: FeatureSet) -> None:
        """Add a set if it is new, and retire the sets of other weights under its model's name."""
        if all(other.id != feature_set.id for other in self.manifest.sets):
            hierarchy.create_group(self.root, feature_set)
            self.manifest = self.manifest.replace(sets=(*self.manifest.sets, feature_set))
        for other in self.manifest.sets:
            if other.model.name == feature_set.model.name:
                self._update(other, retired=other.model.identity != feature_set.model.identity)

    def record_check(self, set_id: str, check: AccuracyCheck) -> None:
        """Keep the worst error seen for each device and arithmetic."""
        feature_set = self.feature_set(set_id)
        checks = sorted((*feature_set.checks, check), key=lambda each: each.error)
        worst = {(each.device, each.arithmetic): each for each in checks}
        self._update(feature_set, checks=tuple(worst.values()))

    def drop_tables(self, names: Collection[str]) -> None:
        kept = {name: file for name, file in self.manifest.tables.items() if name not in names}
        self.manifest = self.manifest.replace(tables=kept)
        if "utterances" in names:
            self.manifest = self.manifest.replace(speakers=0, speaker_origins={}, seconds=0.0)

    def drop_sets(self, ids: Collection[str]) -> None:
        kept = tuple(each for each in self.manifest.sets if each.id not in ids)
        self.manifest = self.manifest.replace(sets=kept)

    def keep(self, set_id: str, index: pl.DataFrame, shards: pl.DataFrame) -> None:
        """Cut a set down to these rows of its tables. Its positions stay given out."""
        self._update(
            self.feature_set(set_id),
            index=self._append("index", (), index),
            shards=self._append("shards", (), shards),
            frames=int(index["frames"].sum()),
            bytes=int(shards["bytes"].sum()),
        )

    @property
    def staging(self) -> Path:
        """A new folder, under which each attempt at a parcel makes a `private_folder`."""
        folder = private_folder(self.root / layout.STAGING)
        folder.mkdir(parents=True)
        return folder

    def publish(self, set_id: str, parcels: Sequence[StagedParcel]) -> None:
        """Give staged shards the next free positions, and move them in."""
        feature_set = self.feature_set(set_id)
        folder = self.root / layout.array_path(feature_set)
        position = feature_set.next_position
        index, shards = INDEX.to_frame(), SHARDS.to_frame()
        for parcel in parcels:
            for staged in parcel.shards["position"]:
                target = folder / layout.shard_name(position + staged)
                (parcel.folder / layout.shard_name(staged)).replace(target)
            shutil.rmtree(parcel.folder, ignore_errors=True)
            offset = position * feature_set.shard_frames
            index = index.vstack(parcel.index.with_columns(pl.col("offset") + offset))
            shards = shards.vstack(parcel.shards.with_columns(pl.col("position") + position))
            position += parcel.shards.height
        hierarchy.resize(self.root, feature_set, position)  # This syncs the moves too.
        self._update(
            feature_set,
            next_position=position,
            index=self._append("index", feature_set.index, index),
            shards=self._append("shards", feature_set.shards, shards),
            frames=feature_set.frames + int(index["frames"].sum()),
            bytes=feature_set.bytes + int(shards["bytes"].sum()),
        )
        int8 = partial(AccuracyCheck, device="cpu", arithmetic="int8", bound=INT8_ERROR)
        for parcel in (each for each in parcels if each.rounding):
            self.record_check(set_id, int8(error=parcel.rounding, utterances=parcel.index.height))

    def feature_set(self, set_id: str) -> FeatureSet:
        return next(each for each in self.manifest.sets if each.id == set_id)

    def _update(self, feature_set: FeatureSet, **changes: object) -> None:
        sets = (
            each.replace(**changes) if each.id == feature_set.id else each
            for each in self.manifest.sets
        )
        self.manifest = self.manifest.replace(sets=tuple(sets))

    def _relink(self, feature_set: FeatureSet, sources: pl.DataFrame, known: pl.Series) -> None:
        """Features belong to audio, not to names: give each utterance the rows of its audio.

        Rows of audio that was not `known` lost their annotations in a repair, and wait for them.
        """
        order = ("offset", "utterance")
        before = self._files.read_table(feature_set.index, INDEX).sort(order)
        rows = split_key(before)
        linked = sources.join(
            rows.drop("utterance").unique(["audio", "clip"], keep="first"), on="audio"
        )
        waiting = rows.filter(
            ~among("audio", pl.concat([known, sources["audio"]])),
            ~among("utterance", sources["utterance"]),
        )
        after = pl.concat(
            each.with_columns(joined_key()).select(INDEX.names()) for each in (linked, waiting)
        ).sort(order)
        if not after.equals(before):
            index = self._append("index", (), after)
            self._update(feature_set, index=index, frames=int(after["frames"].sum()))

    def _append(
        self, name: str, files: tuple[TableFile, ...], rows: pl.DataFrame
    ) -> tuple[TableFile, ...]:
        """Add rows to a table of several files, each under half the size of the one before.

        A commit then rewrites few rows on average, and a reader opens few files.
        """
        if rows.is_empty():
            return files
        while files and files[-1].rows <= 2 * rows.height:
            rows = pl.concat([self._files.read_table(files[-1:], rows.schema), rows])
            files = files[:-1]
        return (*files, self._write_table(name, rows))

    def _write_table(self, name: str, table: pl.DataFrame) -> TableFile:
        buffer = io.BytesIO()
        table.rechunk().write_parquet(buffer)
        data = buffer.getvalue()
        digest = hashlib.sha256(data).hexdigest()
        path = f"{layout.TABLES}/{name}-{digest[:16]}.parquet"
        if self._files.read(path) != data:
            write_atomically(self.root / path, data)
        return TableFile(path=path, rows=table.height, sha256=digest)


def private_folder(staging: Path) -> Path:
    """A new name each time, so that a task that runs twice cannot disturb itself."""
    return staging / secrets.token_hex(8)
