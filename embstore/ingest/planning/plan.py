"""What an ingest will do, worked out without writing anything."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from embstore.ingest.catalog.request import Request
from embstore.ingest.catalog.update import CorpusUpdate, corpus_update
from embstore.ingest.encoders import find_encoder
from embstore.ingest.encoders.encoder import Encoder
from embstore.ingest.planning.jobs import Demand, Job, plan_jobs, with_voices
from embstore.inputs.hints import unmet
from embstore.inputs.sql import holds
from embstore.inputs.tokens import complete_tokens
from embstore.schemas.errors import InputError, StoreError, counted, listing
from embstore.schemas.grid import SAMPLE_RATE
from embstore.schemas.layers import Layer, parse_layers
from embstore.schemas.manifest import Manifest
from embstore.schemas.tables import FAILURES, among
from embstore.schemas.window import Window
from embstore.store.backends.files import Files
from embstore.store.format.clips import split_key
from embstore.store.read.reader import Store
from embstore.store.read.spans import locate
from embstore.store.write.lock import require_store_or_empty
from embstore.tokens.annotations import Annotations
from embstore.tokens.need import Need, Planned

_DISK_MARGIN = 1.02
"""For chunks that are not full, shard indexes and tables."""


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
    corpus: Path,
    root: Path,
    encoders: Sequence[Encoder] = (),
    *,
    request: Request | None = None,
    needs: Callable[[Annotations], Sequence[Need]] = lambda annotations: (),
    layers: Sequence[Layer] | None = None,
    where: str | None = None,
    **storage: Any,
) -> Plan:
    """Plan for `encoders` on every utterance, and for whatever `needs` finds in the tables."""
    root = root.expanduser().resolve()
    require_store_or_empty(root)
    store = Store(Files(root), Files(root).read_manifest() or Manifest())
    update = corpus_update(store, corpus, request or Request())
    selected = update.stretches.filter(holds(update.utterances, where))
    if selected.is_empty():
        cause = f'"{where}" keeps none of the {update.stretches.height:,} utterances'
        hint = unmet(update.utterances, where or "")
        raise InputError(f"{cause}: {hint}." if hint else f"{cause}.")

    tables = Planned(*(update.tables[n] for n in ("utterances", "words", "phones", "sources")))
    needed = [
        replace(need, tokens=complete_tokens(need.tokens, tables.utterances))
        for need in needs(tables)
    ]
    demands = [Demand(each, set(layers or range(each.depth + 1)), selected) for each in encoders]
    demands += [
        _demand([need for need in needed if need.model == model], layers, tables, selected)
        for model in dict.fromkeys(need.model for need in needed)
    ]
    names = [demand.encoder.model.name for demand in demands]
    if repeated := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(
            f"Two models have the name {listing(repeated)}. Name one with --model NAME=MODEL."
        )
    for demand in demands:
        demand.encoder.recognise([each.model for each in store.manifest.sets])
    notes = update.notes + _superseded(store, update) + _elsewhere(needed, update)
    notes += [note for demand in demands for note in _check_name(store, demand.encoder)]

    demands = [with_voices(each, update.tables, update.readable) for each in demands]
    jobs = [job for demand in demands for job in plan_jobs(store, demand, **storage)]
    failures = pl.concat([update.failures, *map(_too_short, jobs)])
    failures = failures.unique(["item", "model"], maintain_order=True)
    earlier = update.earlier_failures
    for demand in demands:
        same_model = pl.col("model").eq_missing(demand.encoder.model.name)
        earlier = earlier.filter(~(same_model & among("item", demand.stretches["utterance"])))
    return Plan(root, store.manifest, update, jobs, failures, earlier, notes)


def _demand(
    needs: Sequence[Need], layers: Sequence[Layer] | None, tables: Planned, selected: pl.DataFrame
) -> Demand:
    """All that is needed of one model. `layers` overrides what the needs say."""
    encoder = find_encoder(needs[0].model)
    default = range(min(1, encoder.depth), encoder.depth + 1)
    wanted = {
        layer
        for need in needs
        for layer in layers or parse_layers(default if need.layers is None else need.layers)
    }
    windows = [
        (locate(need.tokens, tables.utterances, window), window)
        for need in needs
        for window in map(Window.parse, need.windows)
    ]
    utterances = pl.concat(need.tokens["utterance"] for need in needs)
    return Demand(encoder, wanted, selected.filter(among("utterance", utterances)), windows)


def _elsewhere(needs: Sequence[Need], update: CorpusUpdate) -> list[str]:
    named = {name for need in needs for name in need.tokens["utterance"].unique()}
    others = named.difference(update.stretches["utterance"])
    if not others:
        return []
    return [
        f"Tokens also lie in {counted(len(others), 'utterance')} elsewhere in this store. "
        "Run the same command on their corpora."
    ]


def _superseded(store: Store, update: CorpusUpdate) -> list[str]:
    gone = store.table("sources").filter(~among("audio", update.tables["sources"]["audio"]))
    indexes = (split_key(store.index(each)) for each in store.manifest.sets)
    lost = {
        name
        for index in indexes
        for name in index.filter(among("audio", gone["audio"]))["utterance"]
    }
    if not lost:
        return []
    return [
        f"The store drops the features of {counted(len(lost), 'utterance')}, which no longer "
        f"exist with the same audio and bounds: {listing(sorted(lost))}."
    ]


def _check_name(store: Store, encoder: Encoder) -> list[str]:
    """Features of other weights must never be served under this model's name."""
    model = encoder.model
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
