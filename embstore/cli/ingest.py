from __future__ import annotations

import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from embstore.cli import options
from embstore.cli.corpus_options import corpus_options, read
from embstore.cli.terminal import print_failures, print_table, progress, say
from embstore.schemas.errors import counted
from embstore.schemas.layers import format_layers

if TYPE_CHECKING:
    from embstore.ingest.plan import Job, Plan

DEFAULT_MODELS = ("facebook/wav2vec2-base", "openai/whisper-small")


@click.command()
@corpus_options
@options.store
@click.option(
    "--model",
    "models",
    multiple=True,
    default=DEFAULT_MODELS,
    metavar="[NAME=]ID",
    help=f"A hub id or a folder. Repeat for several. Default: {' and '.join(DEFAULT_MODELS)}.",
)
@options.layers("all")
@click.option("--where", metavar="SQL", help="Encode only the utterances for which this is true.")
@click.option(
    "--metadata", type=options.EXISTING_FILE, help="A table of speakers or other columns."
)
@options.device
@click.option("--prune", is_flag=True, help="Drop stored utterances that the corpus no longer has.")
@click.option("--dry-run", is_flag=True, help="Say what would be written, and stop.")
def ingest(
    location: str,
    models: tuple[str, ...],
    layers: tuple[int, ...] | None,
    where: str | None,
    metadata: Path | None,
    device: str,
    prune: bool,
    dry_run: bool,
    **reading: Any,
) -> None:
    """Encode what the store lacks of CORPUS.

    CORPUS is a folder of audio, with or without TextGrids, or a table with an audio column.
    """
    from embstore.compute import pick_device
    from embstore.ingest.encoders import find_encoder
    from embstore.ingest.plan import plan_ingest
    from embstore.ingest.run import run_ingest
    from embstore.schemas.grid import SAMPLE_RATE
    from embstore.schemas.sheets import read_sheet

    chosen_device = pick_device(device)
    plan = plan_ingest(
        read(**reading),
        Path(location),
        [find_encoder(model) for model in dict.fromkeys(models)],
        layers=layers,
        where=where,
        metadata=read_sheet(metadata) if metadata else None,
        prune=prune,
    )
    _print_plan(plan)
    if dry_run:
        plan.require_disk_space()
        failures = plan.failures
    else:
        started = time.monotonic()
        with progress("× real time") as advance:

            def advance_job(job: Job, frames: int) -> None:
                name = f"{job.feature_set.model.name} {format_layers(job.feature_set.layers)}"
                seconds = job.feature_set.grid.hop / SAMPLE_RATE
                advance(name, frames * seconds, job.frames * seconds)

            failures = run_ingest(plan, chosen_device, advance_job)
        if any(job.todo.height for job in plan.jobs):
            say(f"Finished on {chosen_device} in {time.monotonic() - started:,.0f} s.")
        else:
            say("Nothing to encode.")
    if failures.height:
        print_failures(failures.to_dicts(), err=True)
        raise SystemExit(1)


def _print_plan(plan: Plan) -> None:
    utterances = plan.update.corpus.utterances
    hours = float((utterances["end"] - utterances["start"]).sum()) / 3600
    speakers = counted(utterances["speaker"].n_unique(), "speaker")
    click.echo(f"Corpus: {counted(utterances.height, 'utterance')}, {speakers}, {hours:,.2f} hours")
    for note in plan.notes:
        say(note)
    click.echo(f"To write to {plan.root}:")
    print_table(
        ["model", "layers", "utterances", "speakers", "hours", "GB", "stored already"],
        (
            [
                job.feature_set.model.name,
                format_layers(job.feature_set.layers),
                f"{job.todo.height:,}",
                f"{job.todo['speaker'].n_unique():,}",
                f"{job.seconds / 3600:,.2f}",
                f"{job.bytes / 1e9:,.2f}",
                f"{job.present:,}",
            ]
            for job in plan.jobs
        ),
        left=2,
    )
