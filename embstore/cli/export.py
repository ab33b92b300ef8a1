from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import embstore
from embstore.cli import options, probing
from embstore.cli.terminal import print_dropped
from embstore.schemas.errors import counted
from embstore.schemas.layers import format_layers

if TYPE_CHECKING:
    from embstore.store.read.views import Selection
    from embstore.tokens.found import Found


def _check_window(window: str) -> str:
    from embstore.schemas.window import Window

    return Window.parse(window).text


def _check_statistic(name: str) -> str:
    from embstore.store.format.statistics import parse_statistic

    return parse_statistic(name)


def _check_suffix(path: Path) -> Path:
    from embstore.store.export import writer_for

    writer_for(path)
    return path


@click.command()
@options.store
@click.option("--tokens", required=True, metavar="FINDER|FILE", help="Such as ccr, or a sheet.")
@probing.find
@click.option("--corrections", metavar="FILE", help="A sheet from `embstore tokens`, filled in.")
@probing.all_speakers
@options.encoding
@click.option(
    "--window",
    callback=options.parsed_with(_check_window),
    metavar="WINDOW",
    help="Such as CC, C1:50%, C1:25-75% or C1:30ms. Default: the whole token.",
)
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="NAME",
    help="Or a join, such as mfcc+formants. Default: the store's first trained encoder.",
)
@options.layers("all but the convolutions")
@click.option(
    "--statistic",
    default="mean",
    callback=options.parsed_with(_check_statistic),
    metavar="NAME",
    help="mean, std, max, centre or frames. Default: mean.",
)
@click.option("--where", metavar="SQL", help="Keep only the tokens for which this is true.")
@options.scheduler
@click.option(
    "--out",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    callback=options.parsed_with(_check_suffix),
    help="A .parquet, .npz or .csv file.",
)
def export(location: str, models: tuple[str, ...], out: Path, **keywords: Any) -> None:
    """Write tokens with the vectors of their windows, for R, pandas or numpy."""
    if len(models) > 1:
        raise click.UsageError(
            "A file holds one model. Export each to its own, or put their features side by side "
            f"with --model {'+'.join(models)}"
        )
    plans: list[tuple[Found, Selection]] = []
    model = next(iter(models), None)
    embstore.export(
        location, model=model, out=out, on_plan=lambda *plan: plans.append(plan), **keywords
    )
    found, chosen = plans[0]
    print_dropped(found.dropped)
    click.echo(
        f"{out}: {counted(found.tokens.height, 'token')}, {chosen.statistic} over "
        f"{chosen.window.text}, layers {format_layers(chosen.layers)} of {chosen.model}"
    )
