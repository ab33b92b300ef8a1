from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

import embstore
from embstore.cli import options, probing
from embstore.cli.scores import print_poolings
from embstore.cli.terminal import print_table, say
from embstore.schemas.errors import counted
from embstore.schemas.layers import Layer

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
@options.encoding()
@options.device
@options.scheduler
@probing.out
def study(
    name: str,
    location: str,
    models: tuple[str, ...],
    layers: tuple[Layer, ...] | None,
    labels: tuple[str, ...],
    quick: bool,
    show: bool,
    device: str,
    out: Path | None,
) -> None:
    """Run every experiment of a built-in study, such as ccr, or of a recipe, and write a report."""
    from embstore.inputs.text import read_text
    from embstore.probes.recipes.loading import load_recipe, quickened, recipe_path, with_labels

    if show:
        click.echo(read_text(recipe_path(name), "utf-8"), nl=False)
        return
    recipe = quickened(load_recipe(name)) if quick else load_recipe(name)
    recipe = (with_labels(recipe, labels) if labels else recipe).with_settings(layers=layers)

    from embstore.probes.fit.probes import plan_study
    from embstore.probes.output.results import REPORT

    plan = plan_study(embstore.open(location), recipe, name, models)
    say(f"{recipe.name}: {counted(len(plan.designs), 'experiment')} to run")
    analysis, folder = probing.run_and_write(plan, device, out, report=True)
    _print_summary(analysis)
    click.echo(f"\nResults: {folder}\nReport:  {folder / REPORT}")


def _print_summary(analysis: Analysis) -> None:
    from embstore.probes.output.report.sections import summary_table

    if (table := summary_table(analysis)).rows:
        print_table(table.header, table.rows, table.names)
        click.echo(table.note)
    print_poolings(analysis)
    if missing := dict.fromkeys(each.experiment for each in analysis.run.not_run):
        click.echo(f"\nNot run, or not on every model: {', '.join(missing)}. The report says why.")
