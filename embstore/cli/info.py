import json

import click

import embstore
from embstore.cli import options
from embstore.cli.terminal import print_failures, print_table


@click.command()
@options.store
@click.option("--json", "as_json", is_flag=True, help="Print everything, as JSON.")
def info(store: str, as_json: bool) -> None:
    """Show what a store holds, and what failed to go into it."""
    from embstore.store.format.speakers import describe_origins
    from embstore.store.read.summary import COLUMNS, headline, set_rows, summarise

    summary = summarise(embstore.open(store))
    if as_json:
        click.echo(json.dumps(summary, indent=2))
        return
    click.echo(f"{headline(summary)}\n{describe_origins(summary['speaker_origins'])}\n")
    print_table(COLUMNS, set_rows(summary), left=2)
    if summary["failures"]:
        print_failures(summary["failures"], err=False)
