from pathlib import Path

import click

import embstore
from embstore.cli import options, probing
from embstore.cli.terminal import print_dropped
from embstore.schemas.errors import InputError, counted


@click.command()
@click.argument("finder")
@options.store
@probing.find
@probing.all_speakers
@options.encoding()
@click.option("--where", metavar="SQL", help="Write only the tokens for which this is true.")
@click.option(
    "--label",
    "labels",
    multiple=True,
    metavar="COLUMN",
    help="A column to check. Repeat for several. Default: reduced, phone or word.",
)
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), required=True)
def tokens(
    finder: str,
    location: str,
    find: dict[str, str],
    all_speakers: bool,
    where: str | None,
    labels: tuple[str, ...],
    out: Path,
) -> None:
    """Write a finder's tokens as a CSV sheet, to check their labels by ear."""
    from embstore.inputs.sheets import write_csv
    from embstore.inputs.sql import holds
    from embstore.store.outputs import output_file
    from embstore.tokens.candidates import find_candidates
    from embstore.tokens.corrections import checking_sheet

    if out.exists():  # Even as it was written: it may be open, with corrections not yet saved.
        raise InputError(f"{out} exists, and may hold corrections. Choose another --out.")
    found = find_candidates(embstore.open(location), finder, find, all_speakers=all_speakers)
    found = found.narrowed(found.tokens.filter(holds(found.tokens, where)), "outside --where")
    with output_file(out, "tokens") as draft:
        write_csv(checking_sheet(found.tokens, labels), draft)
    print_dropped(found.dropped)
    click.echo(f"Wrote {counted(found.tokens.height, 'token')} to {out}")
