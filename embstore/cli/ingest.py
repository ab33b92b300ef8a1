from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

import embstore
from embstore.api._defaults import MODELS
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
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="[NAME=]ID",
    help="A hub id or a folder: see embstore models. Repeat for several. "
    f"Default: {' and '.join(MODELS)}, or the study's.",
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
def ingest(location: str, **keywords: Any) -> None:
    """Encode what the store lacks of CORPUS.

    CORPUS is a folder of audio, with or without TextGrids, or a table with an audio column.
    """
    embstore.ingest_corpus(store=location, on_plan=print_plan, on_failures=_fail, **keywords)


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
