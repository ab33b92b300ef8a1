from pathlib import Path
from typing import Any

import click

import embstore
from embstore.cli import options
from embstore.cli.terminal import print_blocks


@click.command()
@click.argument("name", metavar="STUDY|RECIPE.toml")
@options.store
@options.models
@options.layers("the recipe's, else all but 0")
@options.repeated("--label", "labels", "COLUMN", "In place of the recipe's labels.")
@options.text("--corrections", "FILE|DIR", "Labels checked by ear, or a coding's folder.")
@options.flag("--quick", "Use the recipe's settings for a first look.")
@options.flag("--show", "Print the recipe, to be edited, and stop.")
@options.encoding
@options.device
@options.scheduler
@options.results_folder
def study(name: str, show: bool, **keywords: Any) -> None:
    """Run every experiment of a built-in study, such as ccr, or of a recipe, and write a report."""
    from embstore.api._measure_results import MeasureResults
    from embstore.inputs.text import read_text
    from embstore.probes.output.folder import REPORT
    from embstore.probes.recipes.loading import recipe_path

    if show:
        click.echo(read_text(recipe_path(name), "utf-8"), nl=False)
        return
    results = embstore.study(name=name, **keywords)
    if isinstance(results, MeasureResults):
        print_blocks(results.blocks)
    else:
        from embstore.probes.output.printout import study_blocks

        print_blocks(study_blocks(results.analysis))
    click.echo(f"Results: {results.folder}\nReport:  {Path(results.folder or '', REPORT)}")
