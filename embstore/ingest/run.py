"""Carries out a plan: runs parts, and commits each as it ends."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial

import polars as pl
import torch

from embstore import compute
from embstore.ingest.calibration import calibrate, sample_waves
from embstore.ingest.parts import Part, plan_parts
from embstore.ingest.pipeline import EncodedPart, Pipeline
from embstore.ingest.plan import Job, Plan
from embstore.ingest.runner import arithmetics
from embstore.schemas.errors import EmbstoreError, StoreError
from embstore.schemas.manifest import Manifest
from embstore.schemas.tables import FAILURES
from embstore.store.writer import Writer, open_writer

# Enough that one part's writing and the next one's start leave no gap on the device.
_PARTS_AT_ONCE = {"cpu": 2, "cuda": 4}


def run_ingest(
    plan: Plan, device: torch.device, advance: Callable[[Job, int], None] = lambda job, frames: None
) -> pl.DataFrame:
    """Fill the store and return the failures. `advance` is told of frames as they are done."""
    plan.require_disk_space()
    with open_writer(plan.root) as writer:
        if writer.manifest.replace(commit=0) != Manifest() and writer.manifest != plan.based_on:
            raise StoreError(f"{plan.root} changed while this ingest was planned. Run it again.")
        failures = plan.failures

        def commit() -> None:
            writer.put_tables({"failures": pl.concat([plan.earlier_failures, failures])})
            writer.commit()

        writer.put_tables(plan.update.tables)
        commit()
        for job in plan.jobs:
            name = job.feature_set.model.name
            for causes in _run_job(job, writer, device, partial(advance, job)):
                rows = [(None, utterance, name, cause) for utterance, cause in causes.items()]
                failures = failures.vstack(pl.DataFrame(rows, FAILURES, orient="row"))
                failures = failures.unique(["item", "model"], maintain_order=True)
                commit()
            compute.release_memory()
    return failures.drop("corpus")


def _run_job(
    job: Job, writer: Writer, device: torch.device, advance: Callable[[int], None]
) -> Iterator[dict[str, str]]:
    """Yield whenever there is something to commit, with the utterances that failed since."""
    feature_set = job.feature_set
    parts = plan_parts(job.todo, job.encoder, feature_set, device.type)
    pieces = [piece for part in parts for batch in part for piece in batch]
    waves = sample_waves(pieces, job.encoder, device)
    if not waves:
        if job.present:  # These may be earlier weights, coming back into use.
            writer.use_set(feature_set)
        yield {piece.task.utterance: str(piece.decode()) for piece in pieces}
        return

    candidates = arithmetics(device, job.encoder.depth)
    try:
        with compute.lanes(device) as lanes, compute.thread_pool(compute.cores()) as decoders:
            runner, check = calibrate(
                job.encoder, feature_set.layers, waves, device, candidates, lanes
            )
            writer.use_set(feature_set)
            writer.record_check(feature_set.id, check)
            advance(0)  # Speed is counted from here, without the time that loading took.
            pipeline = Pipeline(runner, feature_set, writer.staging, decoders, lanes, advance)
            for finished in _run_parts(pipeline, parts):
                writer.publish(feature_set.id, [part.staged for part in finished])
                yield {name: cause for part in finished for name, cause in part.failures.items()}
    except torch.OutOfMemoryError as error:
        raise EmbstoreError(
            f"{device} has too little free memory for {feature_set.name}, even one utterance at a "
            "time. Free some, or use --device cpu, and run the same command again."
        ) from error


def _run_parts(pipeline: Pipeline, parts: Sequence[Part]) -> Iterator[list[EncodedPart]]:
    """Yield the parts that have ended since the last time, so slow commits take several."""
    at_once = _PARTS_AT_ONCE[pipeline.runner.device.type]
    waiting = list(reversed(parts))
    with compute.thread_pool(at_once) as pool:
        running: set[Future[EncodedPart]] = set()
        try:
            while waiting or running:
                while waiting and len(running) < 2 * at_once:
                    running.add(pool.submit(pipeline.run, waiting.pop()))
                ended, running = wait(running, return_when=FIRST_COMPLETED)
                yield [future.result() for future in ended]
        finally:
            pipeline.stop.set()
