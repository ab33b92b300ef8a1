"""Carries out a plan: runs parcels, and commits each as it ends."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager
from functools import partial
from itertools import chain

import polars as pl
import torch

from embstore.compute.devices import current_client, release_memory
from embstore.ingest.execute.calibration import sample_waves
from embstore.ingest.execute.parcels import Parcel, plan_parcels
from embstore.ingest.execute.pipeline import EncodedParcel, Setup
from embstore.ingest.execute.workers import Workers, local_workers
from embstore.ingest.planning.adaptation import adapted_jobs
from embstore.ingest.planning.jobs import Job
from embstore.ingest.planning.plan import Plan
from embstore.schemas.errors import EmbstoreError, StoreError
from embstore.schemas.manifest import Manifest
from embstore.schemas.tables import FAILURES, WITHDRAWN_TABLE
from embstore.store.format.withdrawn import others_failures
from embstore.store.maintain.holdings import whole_table
from embstore.store.write.sweep import sweep_personal
from embstore.store.write.writer import Writer, open_writer

_POLL_SECONDS = 2
"""How soon a worker that joins a cluster is given a parcel."""


def run_ingest(
    plan: Plan,
    devices: torch.device | Sequence[torch.device],
    advance: Callable[[Job, int], None] = lambda job, frames: None,
) -> pl.DataFrame:
    """Fill the store and return the failures. `advance` is told of frames as they are done.

    If there is a current Dask client, the parcels run on its workers.
    """
    devices = [devices] if isinstance(devices, torch.device) else devices
    plan.require_disk_space()
    with open_writer(plan.root) as writer:
        if writer.manifest.replace(commit=0) != Manifest() and writer.manifest != plan.based_on:
            raise StoreError(f"{plan.root} changed while this ingest was planned. Run it again.")
        writer.put_tables(plan.update.tables)
        writer.put_catalog(plan.update.corpora, plan.update.sheets)
        known = pl.concat([plan.earlier_failures, plan.failures])
        known = others_failures(known, whole_table(writer.store, WITHDRAWN_TABLE))
        sources = plan.update.tables["sources"]
        failures = FAILURES.to_frame()

        def commit() -> None:
            writer.put_tables({"failures": _each_once(known, failures)})
            writer.commit()

        writer.relink(sources)
        commit()
        sweep_personal(plan.root, writer.store)
        for job in plan.jobs:
            name = job.feature_set.model.name
            runs = (
                _run_job(each, writer, devices, partial(advance, job)) for each in adapted_jobs(job)
            )
            for causes in chain.from_iterable(runs):
                rows = [(None, utterance, name, cause) for utterance, cause in causes.items()]
                failures = failures.vstack(pl.DataFrame(rows, FAILURES, orient="row"))
                commit()
            if job.todo.height and sources["audio"].is_duplicated().any():
                writer.relink(sources)  # Utterances with the same audio share what was encoded.
                commit()
            if job.todo.height and job.feature_set.model.kind != "acoustic":
                release_memory(collect=job is not plan.jobs[-1] or devices[0].type != "cpu")
    return _each_once(plan.failures, failures).drop("corpus")


def _each_once(*failures: pl.DataFrame) -> pl.DataFrame:
    return pl.concat(failures).unique(["corpus", "item", "model"], maintain_order=True)


def _run_job(
    job: Job, writer: Writer, devices: Sequence[torch.device], advance: Callable[[int], None]
) -> Iterator[dict[str, str]]:
    """Yield whenever there is something to commit, with the utterances that failed since."""
    feature_set = job.feature_set
    # Acoustic features are less work than feeding a GPU.
    if feature_set.model.kind == "acoustic" and devices[0].type != "cpu":
        devices = [torch.device("cpu")]
    parcels = plan_parcels(job.todo, job.encoder, feature_set, devices[0].type)
    pieces = [piece for parcel in parcels for batch in parcel for piece in batch]
    waves = sample_waves(pieces, job.encoder, devices[0])
    if not waves:
        if job.present:  # These may be earlier weights, coming back into use.
            writer.use_set(feature_set)
        yield {piece.stretch.utterance: str(piece.decode()) for piece in pieces}
        return

    setup = Setup(job.encoder, feature_set, waves, writer.staging)
    try:
        with _start_workers(setup, devices, advance) as workers:
            for finished in _run_parcels(workers, parcels):
                writer.use_set(feature_set)
                for parcel in finished:
                    writer.record_check(feature_set.id, parcel.check)
                writer.publish(feature_set.id, [parcel.staged for parcel in finished])
                yield {
                    name: cause for parcel in finished for name, cause in parcel.failures.items()
                }
    except torch.OutOfMemoryError as error:
        raise EmbstoreError(
            f"{' or '.join(map(str, devices))} has too little free memory for {feature_set.name}, "
            "even one utterance at a time. Free some, or use --device cpu, and run the same "
            "command again."
        ) from error


def _start_workers(
    setup: Setup, devices: Sequence[torch.device], advance: Callable[[int], None]
) -> AbstractContextManager[Workers]:
    if client := current_client():
        from embstore.ingest.execute.cluster import cluster_workers

        return cluster_workers(client, setup, devices[0], advance)
    return local_workers(setup, devices, advance)


def _run_parcels(workers: Workers, parcels: Sequence[Parcel]) -> Iterator[list[EncodedParcel]]:
    """Yield the parcels that have ended since the last time, so slow commits take several."""
    waiting = list(reversed(parcels))
    running: set[Future[EncodedParcel]] = set()
    while waiting or running:
        for _ in range(min(len(waiting), workers.capacity() - len(running))):
            running.add(workers.submit(waiting.pop()))
        ended, running = wait(running, _POLL_SECONDS, FIRST_COMPLETED)
        # Those that ended well are committed before another's error ends the ingest.
        if finished := [future.result() for future in ended if future.exception() is None]:
            yield finished
        for future in ended:
            future.result()
