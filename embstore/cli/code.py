from __future__ import annotations

from pathlib import Path
from typing import Any

import click

import embstore
from embstore.api._defaults import SEED
from embstore.cli import options, probing
from embstore.cli.terminal import print_blocks, print_dropped


@click.command()
@options.store
@click.option("--tokens", required=True, metavar="FINDER|FILE", help="All the tokens to code.")
@click.option(
    "--codes",
    multiple=True,
    metavar="FILE",
    help="A sheet of a person's codes. Repeat for several.",
)
@click.option("--label", metavar="COLUMN", help="The column of codes, blank where there is none.")
@click.option(
    "--with", "with_", type=options.FOLDER, help="Apply the coder of this earlier coding."
)
@click.option(
    "--window",
    "windows",
    multiple=True,
    metavar="WINDOW",
    help="What the coder hears. Repeat for several. Default: the whole token.",
)
@click.option("--by", multiple=True, metavar="COLUMN", help="Give rates by it. Repeat for several.")
@click.option(
    "--coder",
    "coders",
    multiple=True,
    metavar="COLUMN",
    help="Another person's codes, for agreement. Default: columns named like LABEL_2.",
)
@click.option("--model", metavar="NAME", help="Default: the store's first trained encoder.")
@options.layers("all but 0")
@probing.find
@click.option("--metadata", metavar="FILE", help="A table of further columns, as for ingest.")
@probing.all_speakers
@click.option("--where", metavar="SQL", help="Code only the tokens for which this is true.")
@click.option(
    "--label-type",
    type=click.Choice(["classes", "number"]),
    help="Default: number for a numeric column with over two values.",
)
@options.case("--label-case", "classes")
@options.encoding
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=SEED, show_default=True)
@probing.out
def code(location: str, out: Path | None, **keywords: Any) -> None:
    """Learn from the tokens that a person has coded, code the rest, and give corrected rates."""
    result = embstore.code(location, out=out or True, **keywords)

    from embstore.probes.coding.printout import blocks
    from embstore.probes.output.folder import REPORT

    print_dropped(result.coding.job.dropped)
    print_blocks(blocks(result.coding))
    click.echo(f"Results: {result.folder}\nReport:  {Path(result.folder or '', REPORT)}")
