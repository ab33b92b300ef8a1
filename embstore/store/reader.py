"""A read-only snapshot of a store."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Self

import polars as pl

from embstore.schemas.errors import InputError, StoreError, counted, listing
from embstore.schemas.layers import Layers, format_layers, parse_layers
from embstore.schemas.manifest import MANIFEST, FeatureSet, Manifest, TableFile
from embstore.schemas.tables import CORPUS_TABLES, INDEX, SHARDS
from embstore.schemas.tokens import complete_tokens
from embstore.schemas.window import Window
from embstore.store.files import Files
from embstore.store.spans import locate

if TYPE_CHECKING:
    import xarray as xr

    from embstore.store.views import Source


@dataclass(frozen=True, eq=False)
class Store:
    """A store as it was when opened. Later commits do not change what it returns."""

    files: Files
    manifest: Manifest = field(repr=False)
    _tables: dict[tuple[TableFile, ...], pl.DataFrame] = field(default_factory=dict, repr=False)

    @classmethod
    def open(cls, location: str | PathLike[str]) -> Self:
        files = Files(Path(location).expanduser().resolve())
        manifest = files.read_manifest()
        if manifest is None:
            raise StoreError(
                f"There is no store at {location}: it has no {MANIFEST}. "
                "Name another with --store, or make one with: embstore ingest CORPUS"
            )
        return cls(files, manifest)

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(each.name for each in self.manifest.sets if not each.retired))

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

    def layers(self, model: str) -> list[int]:
        return sorted(layer for each in self.sets(model) for layer in each.layers)

    def hidden(self, model: str, utterance: str, *, layers: Layers | None = None) -> xr.DataArray:
        """An utterance's states as a lazy float32 (layer, time, feature) array."""
        from embstore.store.views import hidden_view

        token = complete_tokens(pl.DataFrame({"utterance": [utterance]}), self.utterances)
        chosen, sources = self._sources(model, layers, token)
        return hidden_view(sources, locate(token, self.utterances, "utterance"), chosen)

    def pool(
        self, model: str, tokens: pl.DataFrame, window: str, *, layers: Layers | None = None
    ) -> xr.DataArray:
        """The mean of each token's window as a lazy float32 (token, layer, feature) array."""
        from embstore.store.views import pooled_view

        parsed = Window.parse(window)
        tokens = complete_tokens(tokens, self.utterances)
        spans = locate(tokens, self.utterances, parsed.part)
        chosen, sources = self._sources(model, layers, tokens)
        return pooled_view(sources, spans, parsed, chosen)

    def sets(self, model: str) -> list[FeatureSet]:
        """The feature sets of a model, given by its name, hub id or folder."""
        tests: list[Callable[[FeatureSet], bool]] = [
            lambda each: each.name == model,
            lambda each: each.model.hub_id == model and not each.retired,
            lambda each: each.model.hub_id is None and each.name == Path(model).name,
        ]
        for test in tests:
            # One checkpoint can be stored under two names, whose layers must not be mixed.
            if name := next((each.name for each in self.manifest.sets if test(each)), None):
                return [each for each in self.manifest.sets if each.name == name]
        raise InputError(
            f'The store has no model "{model}". It has {listing(self.models, 20)}. '
            f"Add it with: embstore ingest CORPUS --model {shlex.quote(model)}"
        )

    def table(self, name: str) -> pl.DataFrame:
        file = self.manifest.tables.get(name)
        return self._read((file,) if file else (), CORPUS_TABLES.get(name, pl.Schema()))

    def index(self, feature_set: FeatureSet) -> pl.DataFrame:
        return self._read(feature_set.index, INDEX)

    def shards(self, feature_set: FeatureSet) -> pl.DataFrame:
        return self._read(feature_set.shards, SHARDS)

    def _read(self, files: tuple[TableFile, ...], schema: pl.Schema) -> pl.DataFrame:
        if not files:
            return schema.to_frame()
        if files not in self._tables:
            self._tables[files] = self.files.read_table(files, schema)
        return self._tables[files].clone()

    def _sources(
        self, model: str, layers: Layers | None, tokens: pl.DataFrame
    ) -> tuple[list[int], list[Source]]:
        """Find where each of the layers is stored for each token's utterance."""
        from embstore.store.array import HiddenArray
        from embstore.store.views import Source

        sets, stored = self.sets(model), self.layers(model)
        chosen = stored if layers is None else list(parse_layers(layers))
        if absent := set(chosen) - set(stored):
            raise InputError(
                f"The store has layers {format_layers(stored)} of {model}, and not "
                f"{format_layers(absent)}. Add them with: {self._command(sets[0], chosen)}"
            )
        sources = []
        for feature_set in sets:
            if wanted := [layer for layer in chosen if layer in feature_set.layers]:
                rows = tokens.select("utterance").join(
                    self.index(feature_set), on="utterance", how="left", maintain_order="left"
                )
                self._require_encoded(feature_set, rows, chosen)
                array = HiddenArray(self.files, feature_set, self.shards(feature_set))
                sources.append(Source(array, wanted, rows))
        return chosen, sources

    def _require_encoded(
        self, feature_set: FeatureSet, rows: pl.DataFrame, layers: list[int]
    ) -> None:
        missing = rows.filter(pl.col("offset").is_null())["utterance"].unique(maintain_order=True)
        if len(missing):
            failed = self.failures.filter(model=feature_set.name, item=missing[0])
            cause = "".join(f" {item} failed: {why}" for item, _, why in failed.rows())
            raise InputError(
                f"{feature_set.name} has no features for {counted(len(missing), 'utterance')}: "
                f"{listing(missing)}.{cause}\n"
                f"Encode what is missing with: {self._command(feature_set, layers)}"
            )

    def _command(self, feature_set: FeatureSet, layers: list[int]) -> str:
        model = feature_set.model
        source = model.hub_id or f"FOLDER/{model.name}"
        if source.rpartition("/")[2] != model.name:
            source = f"{model.name}={source}"
        options = ["--model", source, "--layers", format_layers(layers)]
        return shlex.join(
            ["embstore", "ingest", "CORPUS", *options, "--store", self.files.describe()]
        )
