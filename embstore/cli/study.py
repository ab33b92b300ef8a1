from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import embstore
from embstore.cli import options, probing
from embstore.cli.scores import print_poolings
from embstore.cli.terminal import print_table

if TYPE_CHECKING:
    from embstore.probes.analysis.estimates import Analysis


@click.command()
@click.argument("name", metavar="STUDY|RECIPE.toml")
@options.store
@probing.models
@options.layers("the recipe's, else all but 0")
@click.option(
    "--label", "labels", multiple=True, metavar="COLUMN", help="In place of the recipe's labels."
)
@click.option("--quick", is_flag=True, help="Use the recipe's settings for a first look.")
@click.option("--show", is_flag=True, help="Print the recipe, to be edited, and stop.")
@options.encoding
@options.device
@options.scheduler
@probing.out
def study(name: str, location: str, show: bool, out: Path | None, **keywords: Any) -> None:
    """Run every experiment of a built-in study, such as ccr, or of a recipe, and write a report."""
    from embstore.inputs.text import read_text
    from embstore.probes.output.folder import REPORT
    from embstore.probes.recipes.loading import recipe_path

    if show:
        click.echo(read_text(recipe_path(name), "utf-8"), nl=False)
        return
    results = embstore.study(location, name, out=out or True, **keywords)
    _print_summary(results.analysis)
    click.echo(f"\nResults: {results.folder}\nReport:  {Path(results.folder or '', REPORT)}")


def _print_summary(analysis: Analysis) -> None:
    from embstore.probes.output.report.sections import summary_table

    if (table := summary_table(analysis)).rows:
        print_table(table.header, table.rows, table.names)
        click.echo(table.note)
    print_poolings(analysis)
    if missing := dict.fromkeys(each.experiment for each in analysis.run.not_run):
        click.echo(f"\nNot run, or not on every model: {', '.join(missing)}. The report says why.")
