"""Taking a recipe's measures, on the tokens and layers of its experiments."""

from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType

import numpy as np
import polars as pl

from embstore.probes.analysis.measures import measure_kind
from embstore.probes.analysis.measures.layer_vectors import Layers, Matrix
from embstore.probes.design.experiments import NotRun
from embstore.probes.design.folds import TooLittleData
from embstore.probes.design.studied_models import probed_layers, stored_name
from embstore.probes.fit.features import Features
from embstore.probes.fit.probes import Plan, Probe
from embstore.probes.recipes.recipe import Measure
from embstore.schemas.errors import counted
from embstore.schemas.layers import Layer
from embstore.schemas.window import parse_pair

Place = tuple[str, Layer]
"""A model and one of its layers."""


@dataclass(frozen=True)
class Measured:
    spec: Measure
    window: str
    label: str
    tokens: int
    speakers: int
    rows: list[Place]
    against: list[Place]
    """The columns of a pairwise measure. Another has its own `COLUMNS`."""
    values: Matrix

    @property
    def kind(self) -> ModuleType:
        return measure_kind(self.spec.kind)

    @property
    def basis(self) -> str:
        label = "" if self.kind.PAIRWISE else f"Label: {self.label}. "
        return (
            f"{label}Vectors were the means over {self.window} of "
            f"{counted(self.tokens, 'token')} from {counted(self.speakers, 'speaker')}."
        )

    def table(self) -> pl.DataFrame:
        columns = (
            [{"against_model": model, "against_layer": str(k)} for model, k in self.against]
            if self.kind.PAIRWISE
            else [{"condition": name} for name in self.kind.COLUMNS]
        )
        return pl.DataFrame(
            {"model": model, "layer": str(layer), **column, self.spec.kind: float(value)}
            for (model, layer), values in zip(self.rows, self.values, strict=True)
            for column, value in zip(columns, values, strict=True)
        ).fill_nan(None)


def take_measures(plan: Plan) -> tuple[list[Measured], list[NotRun]]:
    measured, not_run = [], []
    for spec in plan.recipe.measure:
        probes = [each for each in plan.probes if each.design.experiment.name == spec.experiment]
        try:
            if not probes:
                raise TooLittleData(f'Its experiment, "{spec.experiment}", did not run.')
            measured.append(_measure(plan, spec, probes))
        except TooLittleData as error:
            not_run.append(NotRun(spec.name, str(error)))
    return measured, not_run


def _measure(plan: Plan, spec: Measure, probes: Sequence[Probe]) -> Measured:
    store, design = plan.store, probes[0].design
    window = spec.window or parse_pair(design.experiment.windows[0])[0].text
    own = {probe.model: probe.layers for probe in probes}
    others = [stored_name(store, model) for model in spec.against]
    against = {model: own.get(model) or probed_layers(store, model, None) for model in others}
    features = {
        model: Features(store, model, design.tokens, window, layers)
        for model, layers in (own | against).items()
    }
    defined = np.all([each.defined() for each in features.values()], axis=0)
    rows, columns = (
        [(model, layer) for model, layers in models.items() for layer in layers]
        for models in (own, against)
    )
    vectors, other_vectors = (
        [features[model].values(layer)[defined] for model, layer in places]
        for places in (rows, columns)
    )
    layers = Layers(
        vectors,
        other_vectors or vectors,
        labels=design.targets[defined].astype(np.int64),
        speakers=design.speakers[defined],
        seed=plan.recipe.seed,
    )
    values = measure_kind(spec.kind).measure(layers)
    sizes = int(defined.sum()), len(set(layers.speakers))
    return Measured(spec, window, design.experiment.label, *sizes, rows, columns or rows, values)
