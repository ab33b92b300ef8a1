from pathlib import Path
from typing import Any

import click

import embstore
from embstore.cli import comparing, options, probing
from embstore.cli.terminal import print_blocks, print_dropped


@click.command()
@options.store
@comparing.tokens
@click.option(
    "--match",
    multiple=True,
    required=True,
    metavar="COLUMN",
    help="Compare the tokens that agree in this, such as word. Repeat for several.",
)
@click.option("--reference", required=True, metavar="SQL", help="True of the reference's tokens.")
@click.option("--label", metavar="COLUMN", help="A rating to correlate the distances with.")
@comparing.metric("dtw")
@comparing.window
@probing.models
@options.layers("all but 0")
@comparing.token_options
@probing.out
def distance(location: str, out: Path | None, **keywords: Any) -> None:
    """Measure how far each token and speaker is from reference speakers, in every layer."""
    results = embstore.distance(location, out=out or True, **keywords)
    print_dropped(results.record["dropped"])
    print_blocks(results.blocks)
    click.echo(f"Results: {results.folder}")
