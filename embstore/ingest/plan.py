"""What an ingest will do, worked out without writing anything."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

from embstore.ingest.corpora.corpus import Corpus
from embstore.ingest.encoders.encoder import Encoder
from embstore.ingest.update import CorpusUpdate, corpus_update
from embstore.schemas.errors import InputError, StoreError, listing
from embstore.schemas.grid import SAMPLE_RATE
from embstore.schemas.layers import format_layers
from embstore.schemas.manifest import FeatureSet, Manifest
from embstore.schemas.tables import FAILURES, among, filter_rows
from embstore.store.files import Files
from embstore.store.layout import new_feature_set
from embstore.store.lock import require_store_or_empty
from embstore.store.reader import Store

_DISK_MARGIN = 1.02
"""For chunks that are not full, shard indexes and tables."""


@dataclass(frozen=True)
class Job:
    """The utterances that one feature set lacks."""

    encoder: Encoder
    feature_set: FeatureSet
    todo: pl.DataFrame
    too_short: pl.DataFrame
    present: int
    """How many of the selected utterances it has already."""

    @cached_property
    def frames(self) -> int:
        grid = self.feature_set.grid
        return sum(grid.count(samples) for samples in self.todo["stop"] - self.todo["start"])

    @property
    def seconds(self) -> float:
        return int((self.todo["stop"] - self.todo["start"]).sum()) / SAMPLE_RATE

    @property
    def bytes(self) -> int:
        return self.frames * self.feature_set.frame_bytes


@dataclass(frozen=True)
class Plan:
    root: Path
    based_on: Manifest
    update: CorpusUpdate
    jobs: list[Job]
    failures: pl.DataFrame
    """This ingest's failures that are known before it starts."""
    earlier_failures: pl.DataFrame
    """Those of other ingests that still hold."""
    notes: list[str]

    def require_disk_space(self) -> None:
        needed = sum(job.bytes for job in self.jobs) * _DISK_MARGIN
        folder = next(path for path in (self.root, *self.root.parents) if path.exists())
        if needed > (free := shutil.disk_usage(folder).free):
            raise StoreError(
                f"This needs {needed / 1e9:,.2f} GB, and the disk of {self.root} has "
                f"{free / 1e9:,.2f} GB free. Choose fewer --layers, fewer utterances with --where, "
                "or another --store."
            )


def plan_ingest(
    corpus: Corpus,
    root: Path,
    encoders: Sequence[Encoder],
    *,
    layers: Sequence[int] | None = None,
    where: str | None = None,
    metadata: pl.DataFrame | None = None,
    prune: bool = False,
) -> Plan:
    root = root.expanduser().resolve()
    require_store_or_empty(root)
    store = Store(Files(root), Files(root).read_manifest() or Manifest())
    update = corpus_update(store, corpus, metadata, prune=prune)
    chosen = filter_rows(update.corpus.utterances, where)["utterance"]
    selected = update.tasks.filter(among("utterance", chosen))

    names = [encoder.checkpoint.model.name for encoder in encoders]
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(
            f"Two models have the name {listing(repeated)}. Name one with --model NAME=MODEL."
        )
    notes = update.notes + [note for each in encoders for note in _check_name(store, each)]
    jobs = [
        _job(store, encoder, feature_set, selected)
        for encoder in encoders
        for feature_set in _feature_sets(store, encoder, layers)
    ]
    failures = pl.concat([update.failures, *(_too_short(job) for job in jobs)])
    retried = among("model", pl.Series(names)) & among("item", selected["utterance"])
    earlier = update.earlier_failures.filter(~retried.fill_null(False))
    return Plan(
        root, store.manifest, update, jobs, failures.unique(maintain_order=True), earlier, notes
    )


def _check_name(store: Store, encoder: Encoder) -> list[str]:
    """Features of other weights must never be served under this model's name."""
    model = encoder.checkpoint.model
    other = next((each.model for each in store.manifest.sets if each.name == model.name), model)
    if other.identity == model.identity:
        return []
    if other.origin != model.origin:
        raise InputError(
            f'The store has a different model named "{model.name}". '
            "Give this one a name of its own with --model NAME=MODEL."
        )
    return [
        f"{model.name} has changed, so it is encoded afresh. "
        f"Its earlier features stay, as {model.name}@{other.identity[:8]}."
    ]


def _feature_sets(store: Store, encoder: Encoder, layers: Sequence[int] | None) -> list[FeatureSet]:
    """The stored sets that have any of the layers, and a new one for the rest."""
    model, every = encoder.checkpoint.model, range(encoder.depth + 1)
    wanted = set(every if layers is None else layers)
    if absent := wanted.difference(every):
        raise InputError(
            f"{model.name} has layers {format_layers(every)}, and not {format_layers(absent)}."
        )
    sets = [
        each
        for each in store.manifest.sets
        if (each.model.name, each.model.identity) == (model.name, model.identity)
        and wanted.intersection(each.layers)
    ]
    if rest := sorted(wanted.difference(*(each.layers for each in sets))):
        sets.append(new_feature_set(model, encoder.grid, tuple(rest), encoder.features))
    return sets


def _job(store: Store, encoder: Encoder, feature_set: FeatureSet, selected: pl.DataFrame) -> Job:
    missing = selected.filter(~among("audio", store.index(feature_set)["audio"]))
    short = pl.col("stop") - pl.col("start") < encoder.grid.min_samples
    present = selected.height - missing.height
    samples = (missing["stop"] - missing["start"]).to_numpy()
    missing = missing.with_columns(samples=samples, first=0, count=encoder.grid.counts(samples))
    return Job(encoder, feature_set, missing.filter(~short), missing.filter(short), present)


def _too_short(job: Job) -> pl.DataFrame:
    def milliseconds(samples: int) -> str:
        return f"{1000 * samples / SAMPLE_RATE:g} ms"

    needed = milliseconds(job.feature_set.grid.min_samples)
    rows = [
        (
            None,
            utterance,
            job.feature_set.model.name,
            f"It is too short: {milliseconds(stop - start)}, where one frame takes {needed}.",
        )
        for utterance, start, stop in job.too_short.select("utterance", "start", "stop").rows()
    ]
    return pl.DataFrame(rows, FAILURES, orient="row")
