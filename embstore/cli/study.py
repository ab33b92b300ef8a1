from __future__ import annotations

from pathlib import Path
from typing import Any

import click

import embstore
from embstore.cli import options, probing
from embstore.cli.terminal import print_blocks


@click.command()
@click.argument("name", metavar="STUDY|RECIPE.toml")
@options.store
@probing.models
@options.layers("the recipe's, else all but 0")
@click.option(
    "--label", "labels", multiple=True, metavar="COLUMN", help="In place of the recipe's labels."
)
@click.option(
    "--corrections", metavar="FILE|DIR", help="Labels checked by ear, or a coding's folder."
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

    from embstore.api._tabled import Tabled

    if isinstance(results, Tabled):
        print_blocks(results.blocks)
        click.echo(f"Results: {results.folder}")
        return

    from embstore.probes.output.printout import study_blocks

    print_blocks(study_blocks(results.analysis))
    click.echo(f"Results: {results.folder}\nReport:  {Path(results.folder or '', REPORT)}")
