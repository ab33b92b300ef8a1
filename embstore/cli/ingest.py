from typing import TYPE_CHECKING, Any

import click

import embstore
from embstore.api._keywords import MODELS
from embstore.cli import options
from embstore.cli.corpus_options import corpus_options
from embstore.cli.terminal import print_failures, print_table
from embstore.schemas.errors import counted

if TYPE_CHECKING:
    import polars as pl

    from embstore.api.ingest_corpus import IngestPlan


@click.command()
@corpus_options
@options.store
@options.repeated(
    "--model",
    "models",
    "[NAME=]ID",
    f"A hub id or a folder: see embstore models. Default: {' and '.join(MODELS)}, or the study's.",
)
@options.layers("0 and every block, or from 1 with --for and --tokens")
@click.option("--for", "study", metavar="STUDY", help="Encode only what this study will use.")
@options.text("--tokens", "FINDER|FILE", "Encode only the speech around these tokens.")
@options.repeated("--window", "windows", "WINDOW", "With --tokens, a window to make clips for.")
@options.text("--where", "SQL", "Encode only the utterances for which this is true.")
@click.option("--metadata", type=options.EXISTING_FILE, help="A table of further columns.")
@options.flag("--same-speakers", "Its speakers are their namesakes in the store's other corpora.")
@options.repeated("--forget", "forget", "OPTION", "Unset an earlier run's option, such as speaker.")
@options.choice(
    "--precision", "int8 takes half the space, at up to 1% error. Default: as stored, else float16."
)
@options.flag("--compress", "Compress without loss. Default: as stored.")
@options.text(
    "--device", "LIST", "cpu, cuda or cuda:0,cuda:1. Default: a GPU if any.", default="auto"
)
@options.scheduler
@options.flag("--prune", "Drop stored utterances that the corpus no longer has.")
@options.repeated("--readmit", "readmit", "SPEAKER", "Take back a speaker who was removed.")
@options.flag("--dry-run", "Say what would be written, and stop.")
def ingest(**keywords: Any) -> None:
    """Encode what the store lacks of CORPUS.

    CORPUS is a folder of audio, with or without TextGrids, or a table with an audio column.
    """
    embstore.ingest_corpus(on_plan=print_plan, on_failures=_fail, **keywords)


def _fail(failures: pl.DataFrame) -> None:
    print_failures(failures.to_dicts(), err=True)
    raise SystemExit(1)


def print_plan(plan: IngestPlan) -> None:
    utterances = plan.utterances
    hours = float((utterances["end"] - utterances["start"]).sum()) / 3600
    speakers = counted(utterances["speaker"].n_unique(), "speaker")
    click.echo(f"Corpus: {counted(utterances.height, 'utterance')}, {speakers}, {hours:,.2f} hours")
    click.echo(f"To write to {plan.store}:")
    print_table(
        ["model", "layers", "precision", "utterances", "speakers", "hours", "GB", "stored already"],
        (
            [
                *(row["model"], row["layers"], row["precision"]),
                f"{row['utterances']:,}{' clips' if row['clips'] else ''}",
                *(f"{row['speakers']:,}", f"{row['hours']:,.2f}", f"{row['gb']:,.2f}"),
                f"{row['stored_already']:,}",
            ]
            for row in plan.to_write.to_dicts()
        ),
        left=3,
    )
