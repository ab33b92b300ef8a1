import json

import click

import embstore
from embstore.cli import options
from embstore.cli.terminal import print_failures, print_table
from embstore.schemas.errors import counted
from embstore.schemas.layers import format_layers


@click.command()
@options.store
@click.option("--json", "as_json", is_flag=True, help="Print everything, as JSON.")
def info(location: str, as_json: bool) -> None:
    """Show what a store holds, and what failed to go into it."""
    from embstore.store.summary import summarise

    summary = summarise(embstore.open(location))
    if as_json:
        click.echo(json.dumps(summary, indent=2))
        return
    counts = (
        counted(summary[f"{noun}s"], noun) for noun in ("utterance", "speaker", "word", "phone")
    )
    click.echo(f"{summary['store']}: {summary['hours']:,.2f} hours, {', '.join(counts)}\n")
    print_table(
        ["model", "layers", "features", "utterances", "hours", "GB", "error"],
        (
            [
                each["model"],
                format_layers(each["layers"]),
                each["features"],
                f"{each['utterances']:,}",
                f"{each['hours']:,.2f}",
                f"{each['bytes'] / 1e9:,.2f}",
                "" if each["error"] is None else f"{each['error']:.1e}",
            ]
            for each in summary["sets"]
        ),
        left=2,
    )
    if summary["failures"]:
        print_failures(summary["failures"], err=False)
