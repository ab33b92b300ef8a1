from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import embstore
from embstore.cli import options
from embstore.cli.terminal import print_dropped
from embstore.schemas.errors import counted
from embstore.schemas.layers import format_layers

if TYPE_CHECKING:
    from embstore.store.read.views import Selection
    from embstore.tokens.found import Found


@options.parsed_with
def _check_statistic(name: str) -> str:
    from embstore.store.format.statistics import parse_statistic

    return parse_statistic(name)


@options.parsed_with
def _check_suffix(path: Path) -> Path:
    from embstore.store.export import writer_for

    writer_for(path)
    return path


@click.command()
@options.store
@options.tokens
@options.token_filters
@options.corrections
@options.window
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="NAME",
    help="Or a join, such as mfcc+formants. Default: the store's first trained encoder.",
)
@options.layers("all but the convolutions")
@options.text(
    "--statistic",
    "NAME",
    "mean, the default, std, max, centre or frames.",
    default="mean",
    callback=_check_statistic,
)
@options.scheduler
@click.option(
    "--out",
    required=True,
    type=options.FILE,
    callback=_check_suffix,
    help="A .parquet, .npz or .csv file.",
)
def export(models: tuple[str, ...], out: Path, **keywords: Any) -> None:
    """Write tokens with the vectors of their windows, for R, pandas or numpy."""
    if len(models) > 1:
        raise click.UsageError(
            "A file holds one model. Export each to its own, or put their features side by side "
            f"with --model {'+'.join(models)}"
        )
    plans: list[tuple[Found, Selection]] = []
    model = next(iter(models), None)
    embstore.export(model=model, out=out, on_plan=lambda *plan: plans.append(plan), **keywords)
    found, chosen = plans[0]
    print_dropped(found.dropped)
    click.echo(
        f"{out}: {counted(found.tokens.height, 'token')}, {chosen.statistic} over "
        f"{chosen.window.text}, layers {format_layers(chosen.layers)} of {chosen.model}"
    )
