"""A store's manifest and tables at one commit."""

from __future__ import annotations

import pickle
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, lru_cache, wraps
from os import PathLike
from typing import TYPE_CHECKING, Any, Self, cast

import polars as pl

from embstore.compute.forks import is_fork, never_in_a_fork
from embstore.schemas.errors import InputError, StoreError, listing
from embstore.schemas.layers import Layer, Layers, format_layers, parse_layers, sort_layers
from embstore.schemas.manifest import MANIFEST, FeatureSet, Manifest, TableFile
from embstore.schemas.tables import CORPUS_TABLES, INDEX, SHARDS
from embstore.store.backends.files import Files, storage_at
from embstore.store.backends.storage import Storage
from embstore.store.read.model_names import stored_name

if TYPE_CHECKING:
    from embstore.store.read.array import HiddenArray


def fork_safe[Method: Callable[..., Any]](method: Method) -> Method:
    """For a method that queries tables: as `never_in_a_fork`, without sending them each time."""

    @wraps(method)
    def call(store: Snapshot, *arguments: Any, **named: Any) -> Any:
        if not is_fork():
            return method(store, *arguments, **named)
        opening = pickle.dumps((type(store), store.files, store.manifest))
        return _call_reopened(opening, method.__name__, arguments, named)

    return cast(Method, call)


@dataclass(frozen=True, eq=False, repr=False)
class Snapshot:
    files: Storage
    manifest: Manifest
    _tables: dict[tuple[TableFile, ...], pl.DataFrame] = field(default_factory=dict)

    @classmethod
    def open(cls, location: str | PathLike[str]) -> Self:
        """From a folder or a URL."""
        files = storage_at(location)
        return cls(files, _require_manifest(files))

    def latest(self) -> Self:
        """The store as it is now. Tables that have not changed are not read again."""
        manifest = _require_manifest(self.files)
        if manifest == self.manifest:
            return self
        named = set(manifest.files)
        tables = {key: table for key, table in self._tables.copy().items() if named.issuperset(key)}
        return type(self)(self.files, manifest, tables)

    def __repr__(self) -> str:
        return f"<Store {self.files.describe()}: {listing(self.models, 20)}>"

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(each.name for each in self.manifest.sets if not each.retired))

    @property
    def trained_models(self) -> list[str]:
        """Without untrained twins, acoustic features and clips: what a probe takes by default."""
        firsts = (self.sets(model)[0] for model in self.models)
        return [
            each.name
            for each in firsts
            if (each.model.kind, each.context) == ("trained", "utterance")
        ]

    @property
    def utterances(self) -> pl.DataFrame:
        """`utterance, recording, speaker, start, end` and the corpus's own columns."""
        return self.table("utterances")

    @property
    def words(self) -> pl.DataFrame:
        """`utterance, start, end, label`, without silences."""
        return self.table("words")

    @property
    def phones(self) -> pl.DataFrame:
        """`utterance, start, end, label`, without silences."""
        return self.table("phones")

    @property
    def failures(self) -> pl.DataFrame:
        """`item, model, cause`: files that were not read and utterances that were not encoded."""
        return self.table("failures").drop("corpus")

    def layers(self, model: str) -> list[Layer]:
        return sort_layers(layer for each in self.sets(model) for layer in each.layers)

    @fork_safe
    def encoded(self, model: str | None = None) -> pl.DataFrame:
        """`model, utterance, layers`: what is stored of each utterance, or of clips of it."""
        sets = self.sets(model) if model else [s for name in self.models for s in self.sets(name)]
        held: dict[tuple[str, str], list[Layer]] = {}
        for each in sets:
            for utterance in self.index(each)["utterance"].unique().sort():
                held.setdefault((each.name, utterance), []).extend(each.layers)
        text = cache(format_layers)
        rows = [(*key, text(tuple(layers))) for key, layers in held.items()]
        schema = dict.fromkeys(("model", "utterance", "layers"), pl.String)
        return pl.DataFrame(rows, schema, orient="row")

    def layer_groups(self, model: str, layers: Layers) -> list[list[Layer]]:
        """Split layers into those of one width, which can be pooled into one array."""
        widths = {layer: each.features for each in self.sets(model) for layer in each.layers}
        groups: dict[int | None, list[Layer]] = {}
        for layer in parse_layers(layers):
            groups.setdefault(widths.get(layer), []).append(layer)
        return list(groups.values())

    def sets(self, model: str) -> list[FeatureSet]:
        """The feature sets of a model, given by its name, hub id or folder."""
        # One checkpoint can be stored under two names, whose layers must not be mixed.
        if name := stored_name(self.manifest.sets, model):
            return [each for each in self.manifest.sets if each.name == name]
        if all(stored_name(self.manifest.sets, each) for each in model.split("+")):
            raise InputError(f'"{model}" joins several models, and this takes one at a time.')
        purpose = ["--for", "STUDY"] if re.search(":(clips|cutoff)", model) else []
        raise InputError(
            f'The store has no model "{model}". It has {listing(self.models, 20)}. A folder '
            "counts only where it was when ingested, so use one of those names. To add a model, by "
            f"its hub id or folder: {self.command('ingest', 'CORPUS', '--model', model, *purpose)}"
        )

    def command(self, *words: str) -> str:
        """For a message. Pasted without `--store`, it would act on another store."""
        # These commands write, which cannot be done through a URL.
        folder = self.files.describe() if isinstance(self.files, Files) else "ITS_FOLDER"
        return shlex.join(["embstore", *words, "--store", folder])

    def table(self, name: str) -> pl.DataFrame:
        file = self.manifest.tables.get(name)
        return self._read((file,) if file else (), CORPUS_TABLES.get(name, pl.Schema()))

    def index(self, feature_set: FeatureSet) -> pl.DataFrame:
        return self._read(feature_set.index, INDEX)

    def shards(self, feature_set: FeatureSet) -> pl.DataFrame:
        return self._read(feature_set.shards, SHARDS)

    def array(self, feature_set: FeatureSet) -> HiddenArray:
        from embstore.store.read.array import HiddenArray
        from embstore.store.read.shards import as_records

        shards = as_records(self.shards(feature_set))
        return HiddenArray(self.files, feature_set, shards, range(len(feature_set.layers)))

    def _read(self, files: tuple[TableFile, ...], schema: pl.Schema) -> pl.DataFrame:
        if not files:
            return schema.to_frame()
        if files not in self._tables:
            self._tables[files] = self.files.read_table(files, schema)
        return self._tables[files].clone()


@never_in_a_fork
def _call_reopened(opening: bytes, name: str, arguments: Any, named: Any) -> Any:
    return getattr(_reopened(opening), name)(*arguments, **named)


@lru_cache(8)
def _reopened(opening: bytes) -> Any:
    kind, files, manifest = pickle.loads(opening)
    return kind(files, manifest)


def _require_manifest(files: Storage) -> Manifest:
    if (manifest := files.read_manifest()) is None:
        raise StoreError(
            f"There is no store at {files.describe()}: it has no {MANIFEST}. "
            "Name another with --store, or make one with: embstore ingest CORPUS"
        )
    return manifest
