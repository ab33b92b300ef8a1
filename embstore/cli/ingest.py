from __future__ import annotations

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from embstore.cli import options
from embstore.cli.corpus_options import corpus_options
from embstore.cli.terminal import print_failures, print_table, progress, say
from embstore.schemas.errors import counted
from embstore.schemas.layers import Layer, format_layers

if TYPE_CHECKING:
    from embstore.ingest.planning.jobs import Job
    from embstore.ingest.planning.plan import Plan
    from embstore.tokens.annotations import Annotations
    from embstore.tokens.need import Need

DEFAULT_MODELS = ("facebook/wav2vec2-base", "openai/whisper-small")


@click.command()
@corpus_options
@options.store
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="[NAME=]ID",
    help="A hub id or a folder: see embstore models. Repeat for several. "
    f"Default: {' and '.join(DEFAULT_MODELS)}, or the study's.",
)
@options.layers("0 and every block, or from 1 with --for and --tokens")
@click.option("--for", "study", metavar="STUDY", help="Encode only what this study will use.")
@click.option("--tokens", metavar="FINDER|FILE", help="Encode only the speech around these tokens.")
@click.option(
    "--window",
    "windows",
    multiple=True,
    metavar="WINDOW",
    help="With --tokens, the windows to make clips for. Repeat for several.",
)
@click.option("--where", metavar="SQL", help="Encode only the utterances for which this is true.")
@click.option(
    "--metadata", type=options.EXISTING_FILE, help="A table of speakers or other columns."
)
@click.option(
    "--same-speakers",
    is_flag=True,
    help="Its speakers are those of the same names in the store's other corpora.",
)
@click.option(
    "--forget",
    multiple=True,
    metavar="OPTION",
    help="Stop reading CORPUS with an option of an earlier run, such as speaker or metadata.",
)
@click.option(
    "--precision",
    type=click.Choice(["float16", "int8"]),
    help="int8 takes half the space, at up to 1% error. Default: as stored, else float16.",
)
@click.option("--compress", is_flag=True, help="Compress without loss. Default: as stored.")
@click.option(
    "--device",
    default="auto",
    metavar="LIST",
    help="cpu, cuda, or several as in cuda:0,cuda:1. Default: a GPU if any.",
)
@options.scheduler
@click.option("--prune", is_flag=True, help="Drop stored utterances that the corpus no longer has.")
@click.option(
    "--readmit", multiple=True, metavar="SPEAKER", help="Take back a speaker who was removed."
)
@click.option("--dry-run", is_flag=True, help="Say what would be written, and stop.")
def ingest(
    corpus: Path,
    location: str,
    models: tuple[str, ...],
    layers: tuple[Layer, ...] | None,
    study: str | None,
    tokens: str | None,
    windows: tuple[str, ...],
    where: str | None,
    metadata: Path | None,
    same_speakers: bool,
    forget: tuple[str, ...],
    precision: str | None,
    compress: bool,
    device: str,
    prune: bool,
    readmit: tuple[str, ...],
    dry_run: bool,
    **reading: Any,
) -> None:
    """Encode what the store lacks of CORPUS.

    CORPUS is a folder of audio, with or without TextGrids, or a table with an audio column.
    """
    from embstore.compute.devices import pick_devices
    from embstore.ingest.catalog.request import Request
    from embstore.ingest.corpora.reading import Reading
    from embstore.ingest.encoders import find_encoder
    from embstore.ingest.execute.run import run_ingest
    from embstore.ingest.planning.plan import plan_ingest
    from embstore.inputs.sheets import read_sheet
    from embstore.inputs.tokens import read_tokens
    from embstore.schemas.grid import SAMPLE_RATE
    from embstore.store.backends.files import folder_of

    if study and tokens:
        raise click.UsageError("Give --for or --tokens, and not both.")
    if windows and not tokens:
        raise click.UsageError("--window goes with --tokens.")
    named = list(dict.fromkeys(models or (() if study else DEFAULT_MODELS)))
    storage: dict[str, Any] = {"precision": precision} if precision else {}
    root = folder_of(location)
    devices = pick_devices(device)
    request = Request(
        Reading(**reading),
        metadata=read_sheet(metadata) if metadata else None,
        tokens=read_tokens(Path(tokens)) if tokens and Path(tokens).is_file() else None,
        same_speakers=same_speakers,
        forget=forget,
        prune=prune,
        readmit=readmit,
    )
    plan = plan_ingest(
        corpus,
        root,
        [] if study or tokens else [find_encoder(model) for model in named],
        needs=partial(_needs, study, tokens, windows, named),
        request=request,
        layers=layers,
        where=where,
        compress=compress,
        **storage,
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

            failures = run_ingest(plan, devices, advance_job)
        if any(job.todo.height for job in plan.jobs):
            say(f"Finished in {time.monotonic() - started:,.0f} s.")
        else:
            say("Nothing to encode.")
    if failures.height:
        print_failures(failures.to_dicts(), err=True)
        raise SystemExit(1)


def _needs(
    study: str | None,
    tokens: str | None,
    windows: Sequence[str],
    models: Sequence[str],
    annotations: Annotations,
) -> list[Need]:
    """`probes` says which spans a question calls for, since `ingest` knows no phonology."""
    from embstore.tokens.need import Need

    if study:
        from embstore.probes.design.needs import study_needs

        return study_needs(annotations, study, models)
    if tokens:
        from embstore.tokens.finders import find

        found = find(annotations, tokens).tokens
        return [Need(model, None, found, windows) for model in models]
    return []


def _print_plan(plan: Plan) -> None:
    utterances = plan.update.utterances
    hours = float((utterances["end"] - utterances["start"]).sum()) / 3600
    speakers = counted(utterances["speaker"].n_unique(), "speaker")
    click.echo(f"Corpus: {counted(utterances.height, 'utterance')}, {speakers}, {hours:,.2f} hours")
    for note in plan.notes:
        say(note)
    click.echo(f"To write to {plan.root}:")
    print_table(
        ["model", "layers", "precision", "utterances", "speakers", "hours", "GB", "stored already"],
        (
            [
                job.feature_set.model.name,
                format_layers(job.feature_set.layers),
                job.feature_set.precision,
                f"{job.todo.height:,}"
                + ("" if job.feature_set.context == "utterance" else " clips"),
                f"{job.todo['speaker'].n_unique():,}",
                f"{job.seconds / 3600:,.2f}",
                f"{job.bytes / 1e9:,.2f}",
                f"{job.present:,}",
            ]
            for job in plan.jobs
        ),
        left=3,
    )
