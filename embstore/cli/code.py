from pathlib import Path
from typing import Any

import click

import embstore
from embstore.cli import options
from embstore.cli.terminal import print_blocks, print_dropped


@click.command()
@options.store
@options.tokens
@options.repeated("--codes", "codes", "FILE", "A sheet of a person's codes.")
@options.text("--label", "COLUMN", "The column of codes, blank where there is none.")
@click.option("--with", "with_", type=options.FOLDER, help="Apply an earlier coding's model.")
@options.repeated("--window", "windows", "WINDOW", "What to learn from. Default: the whole token.")
@options.repeated("--by", "by", "COLUMN", "Give rates by it.")
@options.repeated("--coder", "coders", "COLUMN", "Another coder's column, such as LABEL_2.")
@options.model
@options.layers("all but 0")
@options.token_filters
@options.metadata
@options.label_type
@options.label_case
@options.seed
@options.results_folder
def code(**keywords: Any) -> None:
    """Learn from the tokens that a person has coded, code the rest, and give corrected rates."""
    result = embstore.code(**keywords)

    from embstore.probes.coding.printout import blocks
    from embstore.probes.output.folder import REPORT

    print_dropped(result.coding.job.dropped)
    print_blocks(blocks(result.coding))
    click.echo(f"Results: {result.folder}\nReport:  {Path(result.folder or '', REPORT)}")
