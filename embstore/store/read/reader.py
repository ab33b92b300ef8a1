"""A read-only snapshot of a store."""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass, field
from functools import cache
from os import PathLike
from typing import TYPE_CHECKING, Self

import polars as pl

from embstore.inputs.frames import Frame, as_polars
from embstore.inputs.tokens import complete_tokens
from embstore.schemas.errors import InputError, StoreError, listing
from embstore.schemas.layers import Layer, Layers, format_layers, parse_layers, sort_layers
from embstore.schemas.manifest import MANIFEST, FeatureSet, Manifest, TableFile
from embstore.schemas.tables import CORPUS_TABLES, INDEX, SHARDS, among
from embstore.schemas.window import Window
from embstore.store.backends.files import storage_at
from embstore.store.backends.storage import Storage
from embstore.store.format.statistics import parse_statistic
from embstore.store.read.model_names import stored_name
from embstore.store.read.spans import locate
from embstore.store.read.summary import as_html, summarise

if TYPE_CHECKING:
    import xarray as xr

    from embstore.store.read.array import HiddenArray
    from embstore.store.read.views import Selection


@dataclass(frozen=True, eq=False, repr=False)
class Store:
    """A store as it was when opened. Later commits do not change what it returns."""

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

    def _repr_html_(self) -> str:
        return as_html(summarise(self))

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

    def hidden(self, model: str, utterance: str, *, layers: Layers | None = None) -> xr.DataArray:
        """An utterance's states as a lazy float32 (layer, time, feature) array."""
        from embstore.store.read.placement import find_placements
        from embstore.store.read.views import hidden_view

        if self.sets(model)[0].context != "utterance":
            raise InputError(f"{model} holds clips, and no utterances. Read them with store.pool.")
        whole = Window.parse("utterance")
        _, span = self._locate(pl.DataFrame({"utterance": [utterance]}), whole)
        chosen = self._choose(model, layers)
        placements = find_placements(self, model, chosen, span, whole)
        return hidden_view(placements, span, chosen)

    def pool(
        self,
        model: str,
        tokens: Frame,
        window: str,
        *,
        layers: Layers | None = None,
        statistic: str = "mean",
    ) -> xr.DataArray:
        """A statistic of each token's window as a lazy float32 (token, layer, feature) array.

        It is "mean", "std", "max", "centre" or "frames". The last gives (token, layer, frame,
        feature), with NaN after the end of a window that is shorter than the longest. The
        tokens' columns are coordinates.
        """
        return self.select(model, tokens, window, layers=layers, statistic=statistic).labelled()

    def select(
        self,
        model: str,
        tokens: Frame,
        window: str,
        *,
        layers: Layers | None = None,
        statistic: str = "mean",
    ) -> Selection:
        """Check what `pool` is asked for, and find its frames without reading any."""
        from embstore.store.read.placement import find_placements
        from embstore.store.read.views import Selection

        parsed, chosen = Window.parse(window), self._choose(model, layers)
        tokens, spans = self._locate(as_polars(tokens, "The tokens"), parsed)
        placements = find_placements(self, model, chosen, spans, parsed)
        return Selection(placements, tokens, parsed, chosen, parse_statistic(statistic))

    def sets(self, model: str) -> list[FeatureSet]:
        """The feature sets of a model, given by its name, hub id or folder."""
        # One checkpoint can be stored under two names, whose layers must not be mixed.
        if name := stored_name(self.manifest.sets, model):
            return [each for each in self.manifest.sets if each.name == name]
        purpose = ["--for", "STUDY"] if re.search(":(clips|cutoff)", model) else []
        raise InputError(
            f'The store has no model "{model}". It has {listing(self.models, 20)}. A folder '
            "counts only where it was when ingested, so use one of those names. To add a model, by "
            f"its hub id or folder: {self.command('ingest', 'CORPUS', '--model', model, *purpose)}"
        )

    def command(self, *words: str) -> str:
        """For a message. Pasted without `--store`, it would act on another store."""
        return shlex.join(["embstore", *words, "--store", self.files.describe()])

    def table(self, name: str) -> pl.DataFrame:
        file = self.manifest.tables.get(name)
        return self._read((file,) if file else (), CORPUS_TABLES.get(name, pl.Schema()))

    def index(self, feature_set: FeatureSet) -> pl.DataFrame:
        return self._read(feature_set.index, INDEX)

    def shards(self, feature_set: FeatureSet) -> pl.DataFrame:
        return self._read(feature_set.shards, SHARDS)

    def array(self, feature_set: FeatureSet) -> HiddenArray:
        from embstore.store.read.array import HiddenArray

        return HiddenArray(self.files, feature_set, self.shards(feature_set))

    def _locate(self, tokens: pl.DataFrame, window: Window) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The completed tokens and their spans, with no join against a whole large corpus."""
        key = next((name for name in ("utterance", "recording") if name in tokens.columns), None)
        is_named = among(key, tokens[key].cast(pl.String).unique()) if key else False
        # An error shows the first two as examples.
        utterances = self.utterances.filter((pl.row_index() < 2) | is_named)
        if key and not tokens[key].cast(pl.String).is_in(utterances[key].implode()).all():
            utterances = self.utterances  # They may be spelt otherwise, as int01.wav is.
        tokens = complete_tokens(tokens, utterances)
        return tokens, locate(tokens, utterances, window)

    def _choose(self, model: str, layers: Layers | None) -> list[Layer]:
        """By default the transformer's layers, or the convolutions if there is nothing else."""
        if layers is not None:
            return list(parse_layers(layers))
        stored = self.layers(model)
        return [layer for layer in stored if isinstance(layer, int)] or stored

    def _read(self, files: tuple[TableFile, ...], schema: pl.Schema) -> pl.DataFrame:
        if not files:
            return schema.to_frame()
        if files not in self._tables:
            self._tables[files] = self.files.read_table(files, schema)
        return self._tables[files].clone()


def _require_manifest(files: Storage) -> Manifest:
    if (manifest := files.read_manifest()) is None:
        raise StoreError(
            f"There is no store at {files.describe()}: it has no {MANIFEST}. "
            "Name another with --store, or make one with: embstore ingest CORPUS"
        )
    return manifest
