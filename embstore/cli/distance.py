from typing import Any

import click

import embstore
from embstore.cli import options
from embstore.cli.terminal import print_blocks, print_dropped


@click.command()
@options.store
@options.tokens
@options.repeated("--match", "match", "COLUMN", "Compare tokens that share it.", required=True)
@options.text("--reference", "SQL", "True of the reference's tokens.", required=True)
@options.text("--label", "COLUMN", "A rating to correlate the distances with.")
@options.metric("dtw")
@options.window
@options.models
@options.layers("all but 0")
@options.token_filters
@options.corrections
@options.metadata
@options.label_case
@options.speaker_case
@options.results_folder
def distance(**keywords: Any) -> None:
    """Measure how far each token and speaker is from reference speakers, in every layer."""
    results = embstore.distance(**keywords)
    print_dropped(results.record["dropped"])
    print_blocks(results.blocks)
    click.echo(f"Results: {results.folder}")
