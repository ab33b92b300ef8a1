from pathlib import Path
from typing import Any

import click

import embstore
from embstore.api._defaults import SEED
from embstore.cli import options, probing
from embstore.cli.terminal import print_dropped
from embstore.schemas.errors import counted


@click.command()
@click.argument("finder")
@options.store
@probing.find
@probing.all_speakers
@options.encoding
@click.option("--where", metavar="SQL", help="Write only the tokens for which this is true.")
@click.option(
    "--label",
    "labels",
    multiple=True,
    metavar="COLUMN",
    help="A column to check. Repeat for several. Default: reduced, phone or word.",
)
@click.option(
    "--sample",
    type=click.IntRange(min=1),
    metavar="N",
    help="Draw N at random, with --label empty, to be coded for `embstore code`.",
)
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=SEED, show_default=True)
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), required=True)
def tokens(finder: str, location: str, out: Path, **keywords: Any) -> None:
    """Write a finder's tokens as a CSV sheet, to check their labels by ear or to code them."""
    sheet = embstore.checking_sheet(
        location, finder, out=out, on_plan=lambda found: print_dropped(found.dropped), **keywords
    )
    click.echo(f"Wrote {counted(sheet.height, 'token')} to {out}")
