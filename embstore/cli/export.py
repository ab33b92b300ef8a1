from pathlib import Path

import click

import embstore
from embstore.cli import options, probing
from embstore.cli.terminal import print_dropped, progress
from embstore.schemas.errors import InputError, counted
from embstore.schemas.layers import Layer, format_layers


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
@options.encoding()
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
def export(
    location: str,
    tokens: str,
    find: dict[str, str],
    corrections: str | None,
    all_speakers: bool,
    window: str | None,
    models: tuple[str, ...],
    layers: tuple[Layer, ...] | None,
    statistic: str,
    where: str | None,
    out: Path,
) -> None:
    """Write tokens with the vectors of their windows, for R, pandas or numpy."""
    from embstore.inputs.sql import holds
    from embstore.probes.design.models import select_vectors
    from embstore.store.export import Export, export_to
    from embstore.tokens.candidates import find_candidates
    from embstore.tokens.finders import default_window

    if len(models) > 1:
        raise click.UsageError(
            "A file holds one model. Export each to its own, or put their features side by side "
            f"with --model {'+'.join(models)}"
        )
    store = embstore.open(location)
    model = next(iter(models or store.trained_models or store.models), None)
    if model is None:
        raise InputError("The store has no features yet. Add some with: embstore ingest CORPUS")
    found = find_candidates(store, tokens, find, corrections, all_speakers, keep_order=True)
    found = found.narrowed(found.tokens.filter(holds(found.tokens, where)), "outside --where")
    print_dropped(found.dropped)
    if not (total := found.tokens.height):
        raise InputError("There are no tokens to export. Check --tokens, --find and --where.")
    window = window or default_window(tokens)
    selection = select_vectors(store, model, found.tokens, window, layers, statistic)
    with progress(" tokens/s") as advance:
        advance("export", 0, total)
        vectors = Export(selection, advance=lambda done: advance("export", done, total))
        export_to(out, vectors, inputs=filter(None, (tokens, corrections)))
    click.echo(
        f"{out}: {counted(total, 'token')}, {statistic} over {window}, "
        f"layers {format_layers(selection.layers)} of {selection.model}"
    )
