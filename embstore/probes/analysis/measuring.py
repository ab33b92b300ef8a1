"""Taking a recipe's measures, on tokens of their own or on those of an experiment."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from types import ModuleType
from typing import TYPE_CHECKING

import polars as pl

from embstore.inputs.sheets import require_columns
from embstore.inputs.sql import holds
from embstore.probes.analysis.measures import measure_kind
from embstore.probes.analysis.measures.layer_vectors import ByLayer, Matrix
from embstore.probes.design.experiments import NotRun
from embstore.probes.design.folds import TooLittleData
from embstore.probes.design.labels import is_missing
from embstore.probes.design.studied_models import probed_layers, stored_name
from embstore.probes.distances.sample import Place, Sample
from embstore.probes.recipes.recipe import Measure
from embstore.schemas.errors import InputError, counted, listing
from embstore.schemas.window import parse_pair
from embstore.store.read.reader import Store

if TYPE_CHECKING:
    from embstore.probes.fit.study_plan import Plan

_SOME_KINDS_KEYS = ("label", "against", "by", "across", "metric", "cap", "cap_across")
_USUAL_LABELS = ("phone", "#phone", "word")


@dataclass(frozen=True)
class Measured:
    spec: Measure
    sample: Sample
    against: list[Place]
    """The columns of `values`, for a measure that compares layers with layers."""
    conditions: list[str]
    """Its columns for any other measure."""
    values: Matrix
    """With a row for each of the sample's layers."""
    details: dict[str, pl.DataFrame]

    @property
    def kind(self) -> ModuleType:
        return measure_kind(self.spec.kind)

    @property
    def rows(self) -> list[Place]:
        return self.sample.places

    @property
    def basis(self) -> str:
        """What was measured, in sentences."""
        spec, tokens = self.spec, self.sample.found.tokens
        compared = {"dtw": "Frames were warped", "euclidean": "Euclidean distances were of means"}
        sentences = [
            spec.label and f"Label: {spec.label}.",
            f"{compared.get(spec.metric, 'Vectors were the means')} over {self.sample.window} of "
            f"{counted(tokens.height, 'token')} from "
            f"{counted(tokens['speaker'].n_unique(), 'speaker')}.",
            spec.cap and f"A cell had at most {counted(spec.cap, 'token')}.",
            spec.cap_across and f"X came from at most {counted(spec.cap_across, 'cell')}.",
        ]
        return " ".join(str(each) for each in sentences if each)

    def tables(self) -> dict[str, pl.DataFrame]:
        """By their files' names without the suffix."""
        columns = [{"against_model": m, "against_layer": str(k)} for m, k in self.against]
        columns += [{"condition": name} for name in self.conditions]
        table = pl.DataFrame(
            {"model": model, "layer": str(layer), **column, self.spec.kind: float(value)}
            for (model, layer), values in zip(self.rows, self.values, strict=True)
            for column, value in zip(columns, values, strict=True)
        )
        # No measure's name has a full stop, so no two files have one name.
        name = f"measure_{self.spec.name}"
        return {name: table.fill_nan(None)} | {f"{name}.{k}": v for k, v in self.details.items()}


@dataclass(frozen=True)
class Prepared:
    """A measure that has been checked against its tokens and the store."""

    spec: Measure
    sample: Sample
    against: Sample

    @classmethod
    def of(cls, spec: Measure, sample: Sample, label: str = "") -> Prepared:
        """`label` is its experiment's."""
        kind, place, store = measure_kind(spec.kind), f'measure "{spec.name}"', sample.store
        if foreign := [key for key in spec.given(_SOME_KINDS_KEYS) if key not in kind.KEYS]:
            raise InputError(f"{place}: The kind {spec.kind} takes no key {listing(foreign)}.")
        found = sample.found
        if not kind.PAIRWISE:
            usual = next((each for each in _USUAL_LABELS if each in found.tokens), "")
            spec = spec.model_copy(update={"label": spec.label or label or usual})
            if not spec.label:
                raise InputError(f"{place} needs a label: the column that has the classes.")
        if len(set(spec.named_columns)) < len(spec.named_columns):
            raise InputError(f"{place}: A column can stand only once in label, by and across.")
        require_columns(found.tokens, spec.named_columns, f"{place}: The token table")
        for name in spec.named_columns:
            found = found.without(is_missing(found.tokens[name]), f"no {name}")
        names = [stored_name(store, model) for model in spec.against]
        others = {m: sample.models.get(m) or probed_layers(store, m, None) for m in names}
        if not kind.PAIRWISE:
            sample, others = replace(sample, models=sample.models | others), {}
        both = replace(sample, found=found, models=sample.models | others)
        found = both.where_defined(spec.metric).found
        sample = replace(sample, found=found)
        return cls(spec, sample, replace(sample, models=others))

    def take(self, seed: int) -> Measured:
        kind, tokens = measure_kind(self.spec.kind), self.sample.found.tokens
        if tokens.is_empty():
            raise TooLittleData(f"No token is left: {listing(self.sample.found.dropped)}.")
        if not kind.PAIRWISE:
            taken: ByLayer = kind.measure(self.spec, self.sample, seed)
            return Measured(self.spec, self.sample, [], *taken)
        own, others = (
            [values.vectors for _, _, values in each.values(tokens)]
            for each in (self.sample, self.against)
        )
        matrix = kind.measure(own, others, seed)
        columns = self.against.places or self.sample.places
        return Measured(self.spec, self.sample, columns, [], matrix, {})


def on_own_tokens(store: Store, spec: Measure, encoders: Sequence[str], seed: int) -> Prepared:
    return Prepared.of(spec, Sample.of(store, spec.source(), encoders, seed))


def prepare_measures(plan: Plan) -> Iterator[Prepared | NotRun]:
    for spec in plan.recipe.measure:
        probes = [each for each in plan.probes if each.design.experiment.name == spec.experiment]
        if spec.experiment is None:
            yield on_own_tokens(plan.store, spec, plan.encoders, plan.recipe.seed)
        elif not probes:
            yield NotRun(spec.name, f'Its experiment, "{spec.experiment}", did not run.')
        else:
            design, place = probes[0].design, f'measure "{spec.name}"'
            if design.variants:
                raise InputError(f"{place} needs an experiment without the keys each and labels.")
            if spec.kind == "abx" and not spec.label and design.label_type != "classes":
                raise InputError(f"{place} needs a label with classes.")
            kept = design.tokens.filter(holds(design.tokens, spec.where))
            sample = Sample(
                plan.store,
                design.sample.narrowed(kept, f"it does not meet {spec.where}"),
                spec.window or parse_pair(design.experiment.windows[0])[0].text,
                {probe.model: probe.layers for probe in probes},
            )
            yield Prepared.of(spec, sample, design.experiment.label)


def take_measures(plan: Plan) -> tuple[list[Measured], list[NotRun]]:
    measured, not_run = [], []
    for each in prepare_measures(plan):
        if isinstance(each, NotRun):
            not_run.append(each)
            continue
        try:
            measured.append(each.take(plan.recipe.seed))
        except TooLittleData as error:
            not_run.append(NotRun(each.spec.name, str(error)))
    return measured, not_run
