from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import polars as pl

from embstore.api._arguments import StoreLike, existing, names, root_of
from embstore.api._cluster import connected
from embstore.api._corpus import reading_of
from embstore.api._keywords import MODELS, CorpusKeywords, Location, Names, Table
from embstore.api._progress import progress, say
from embstore.api._public import UsageError, public
from embstore.api._tables import table_of
from embstore.inputs.sheets import Sheet, read_sheet
from embstore.inputs.tokens import read_tokens
from embstore.schemas.errors import counted, listing
from embstore.schemas.grid import SAMPLE_RATE
from embstore.schemas.layers import Layers, format_layers, parse_layers
from embstore.schemas.manifest import Precision
from embstore.store.backends.files import Files
from embstore.store.read.reader import Store
from embstore.tokens.annotations import Annotations
from embstore.tokens.finders import find, is_sheet
from embstore.tokens.need import Need

if TYPE_CHECKING:
    import torch

    from embstore.ingest.planning.jobs import Job
    from embstore.ingest.planning.plan import Plan


@dataclass(frozen=True)
class IngestPlan:
    """What an ingest will do."""

    store: Path
    utterances: pl.DataFrame
    """All of the corpus's."""
    to_write: pl.DataFrame
    """`model, layers, precision, clips, utterances, speakers, hours, gb, stored_already`."""


@public
def ingest_corpus(
    corpus: Location,
    store: StoreLike = None,
    *,
    models: Names = (),
    layers: Layers | None = None,
    study: Location | None = None,
    tokens: Table | None = None,
    windows: Names = (),
    where: str | None = None,
    metadata: Table | None = None,
    same_speakers: bool = False,
    forget: Names = (),
    precision: Precision | None = None,
    compress: bool = False,
    device: str = "auto",
    scheduler: str | None = None,
    prune: bool = False,
    readmit: Names = (),
    dry_run: bool = False,
    on_plan: Callable[[IngestPlan], None] | None = None,
    on_failures: Callable[[pl.DataFrame], None] | None = None,
    **reading: Unpack[CorpusKeywords],
) -> Store:
    """Encode what the store lacks of a corpus, and return the store.

    `study` is the command's `--for`. Other keywords, such as `format`, `audio` and `speaker`, say
    how to read the corpus. A file that fails does not stop the rest: see `store.failures`.
    """
    from embstore.compute.devices import pick_devices
    from embstore.ingest.catalog.request import Request
    from embstore.ingest.encoders import find_encoder
    from embstore.ingest.planning.plan import plan_ingest

    source, windows = table_of(tokens, "tokens"), names(windows)
    if study and source:
        raise UsageError("Give --for or --tokens, and not both.")
    if windows and not source:
        raise UsageError("--window goes with --tokens.")
    storage: dict[str, Any] = {"precision": precision} if precision else {}
    named = list(dict.fromkeys(names(models) or (() if study else MODELS)))
    root, devices = root_of(store), pick_devices(device)
    with connected(scheduler):
        request = Request(
            reading_of(reading),
            metadata=None if metadata is None else read_sheet(table_of(metadata, "metadata")),
            tokens=read_tokens(source) if source and is_sheet(source) else None,
            same_speakers=same_speakers,
            forget=names(forget),
            prune=prune,
            readmit=names(readmit),
        )
        plan = plan_ingest(
            existing(corpus),
            root,
            [] if study or source else [find_encoder(model) for model in named],
            needs=partial(_needs, study, source, windows, named),
            request=request,
            layers=None if layers is None else parse_layers(layers),
            where=where,
            compress=compress,
            **storage,
        )
        for note in plan.notes:
            say(note)
        if show := on_plan or (_say_sizes if dry_run else None):
            show(IngestPlan(root, plan.update.utterances, pl.DataFrame(list(map(_row, plan.jobs)))))
        if dry_run:
            plan.require_disk_space()
        failures = plan.failures if dry_run else _run(plan, devices)
    if failures.height:
        (on_failures or _say_failures)(failures)
    return Store(Files(root), plan.based_on) if dry_run else Store.open(root)


def _needs(
    study: Location | None,
    tokens: str | Sheet | None,
    windows: Sequence[str],
    models: Sequence[str],
    annotations: Annotations,
) -> list[Need]:
    """`probes` says which spans a question calls for, since `ingest` knows no phonology."""
    if study:
        from embstore.probes.design.needs import study_needs

        return study_needs(annotations, str(study), models)
    if tokens:
        found = find(annotations, tokens).tokens
        return [Need(model, None, found, windows) for model in models]
    return []


def _run(plan: Plan, devices: Sequence[torch.device]) -> pl.DataFrame:
    from embstore.ingest.execute.run import run_ingest

    started = time.monotonic()
    with progress("× real time") as advance:

        def advance_job(job: Job, frames: int) -> None:
            seconds = job.feature_set.grid.hop / SAMPLE_RATE
            name = f"{job.feature_set.model.name} {format_layers(job.feature_set.layers)}"
            advance(name, frames * seconds, job.frames * seconds)

        failures = run_ingest(plan, devices, advance_job)
    if any(job.todo.height for job in plan.jobs):
        say(f"Finished in {time.monotonic() - started:,.0f} s.")
    else:
        say("Nothing to encode.")
    return failures


def _row(job: Job) -> dict[str, object]:
    return {
        "model": job.feature_set.model.name,
        "layers": format_layers(job.feature_set.layers),
        "precision": job.feature_set.precision,
        "clips": job.feature_set.context != "utterance",
        "utterances": job.todo.height,
        "speakers": job.todo["speaker"].n_unique(),
        "hours": job.seconds / 3600,
        "gb": job.bytes / 1e9,
        "stored_already": job.present,
    }


def _say_sizes(plan: IngestPlan) -> None:
    for row in plan.to_write.to_dicts():
        say("{model} {layers}: {hours:,.2f} hours, {gb:,.2f} GB to write.".format_map(row))


def _say_failures(failures: pl.DataFrame) -> None:
    say(f"{counted(failures.height, 'failure')}: {listing(failures['item'])}. See store.failures.")
