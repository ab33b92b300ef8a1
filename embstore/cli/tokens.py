from pathlib import Path
from typing import Any

import click

import embstore
from embstore.cli import options
from embstore.cli.terminal import print_dropped
from embstore.schemas.errors import counted


@click.command()
@click.argument("finder")
@options.store
@options.token_filters
@options.repeated("--label", "labels", "COLUMN", "To check. Default: reduced, phone or word.")
@options.count("--sample", "Draw N at random, with --label empty, to be coded for `embstore code`.")
@options.seed
@click.option("--out", type=options.FILE, required=True)
def tokens(finder: str, store: str, out: Path, **keywords: Any) -> None:
    """Write a finder's tokens as a CSV sheet, to check their labels by ear or to code them."""
    sheet = embstore.checking_sheet(
        store, finder, out=out, on_plan=lambda found: print_dropped(found.dropped), **keywords
    )
    click.echo(f"Wrote {counted(sheet.height, 'token')} to {out}")
