from typing import Any

import click

import embstore
from embstore.cli import options
from embstore.cli.terminal import print_blocks


@click.command()
@click.argument("kind")
@options.store
@options.tokens
@click.option("--label", "--on", metavar="COLUMN", help="The classes. Default: phone, else word.")
@options.repeated("--by", "by", "COLUMN", "ABX: what A, B and X share.")
@options.repeated("--across", "across", "COLUMN", "ABX: what only A and B share.")
@options.metric("cosine")
@options.count("--cap", "ABX: at most so many tokens in a cell.")
@options.count("--cap-across", "ABX: X from at most so many cells.")
@options.seed
@options.window
@options.models
@options.repeated("--against", "against", "NAME", "A model to compare with.")
@options.layers("all but 0")
@options.token_filters
@options.corrections
@options.metadata
@options.label_case
@options.speaker_case
@options.results_folder
def measure(by: tuple[str, ...], across: tuple[str, ...], **keywords: Any) -> None:
    """Measure layers without training: abx, projection, cka, cca or mutual_information."""
    results = embstore.measure(by=by or None, across=across or None, **keywords)
    print_blocks(results.blocks)
    click.echo(f"Results: {results.folder}")
