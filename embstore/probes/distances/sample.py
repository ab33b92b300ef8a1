"""What is compared: some tokens, in the layers of some models."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from typing import Self

import polars as pl

from embstore.probes.design import sampling
from embstore.probes.design.experiments import selected
from embstore.probes.design.labels import settled
from embstore.probes.design.studied_corpus import StudiedCorpus
from embstore.probes.design.studied_models import probed_layers, select_vectors, stored_name
from embstore.probes.distances.reading import defined, model_values
from embstore.probes.recipes.recipe import EACH_MODEL, Experiment
from embstore.schemas.errors import InputError
from embstore.schemas.layers import Layer
from embstore.store.read.compared import Values
from embstore.store.read.distances import Metric
from embstore.store.read.reader import Store
from embstore.tokens.found import Found

Place = tuple[str, Layer]
"""A model and one of its layers."""


@dataclass(frozen=True)
class Sample:
    store: Store
    found: Found
    window: str
    models: dict[str, list[Layer]]

    @property
    def namesakes(self) -> dict[str, str]:
        """Speakers of two corpora who may be one person, so are not held against each other."""
        return StudiedCorpus(self.store).namesakes

    @classmethod
    def of(cls, store: Store, source: Experiment, encoders: Sequence[str], seed: int = 0) -> Self:
        """The tokens, window and models of an experiment that has no labels to learn."""
        corpus = StudiedCorpus(store, source.metadata)
        found = selected(settled(corpus.candidates(source), source, corpus), source)
        for step in source.sample:
            found = sampling.take_step(found, step, seed)
        found.require_tokens("compare")
        names = (
            stored_name(store, template.replace(EACH_MODEL, encoder))
            for template in source.models
            for encoder in (encoders if EACH_MODEL in template else [""])
        )
        if not (models := {name: probed_layers(store, name, source.layers) for name in names}):
            raise InputError("The store has no trained encoder. Name a model with --model.")
        return cls(store, found, source.windows[0], models)

    @property
    def places(self) -> list[Place]:
        return [(model, layer) for model, layers in self.models.items() for layer in layers]

    def where_defined(self, metric: Metric) -> Self:
        """Without the tokens that some model has no value for. This also checks the window."""
        found = self.found
        for model, layers in self.models.items():
            select_vectors(self.store, model, found.tokens, self.window, layers[-1:], "mean")
            known = defined(self.store, model, found.tokens, self.window, metric)
            found = found.narrowed(found.tokens.filter(known), f"no value in {model}")
        return replace(self, found=found)

    def values(
        self, tokens: pl.DataFrame, metric: Metric = "cosine"
    ) -> Iterator[tuple[str, Layer, Values]]:
        """Of some of the tokens, in each place."""
        for model, layers in self.models.items():
            read = model_values(self.store, model, tokens, self.window, layers, metric)
            yield from zip(repeat(model), layers, read, strict=False)
