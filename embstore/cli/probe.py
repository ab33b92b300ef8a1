from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

import embstore
from embstore.cli import options
from embstore.cli.terminal import print_table, progress, say
from embstore.schemas.errors import counted

if TYPE_CHECKING:
    import polars as pl

    from embstore.probes.experiment import Prepared


def _check_windows(windows: tuple[str, ...]) -> tuple[str, ...]:
    from embstore.schemas.window import Window

    return tuple(Window.parse(window).text for window in windows)


@click.command()
@options.store
@click.option(
    "--window",
    "windows",
    multiple=True,
    required=True,
    callback=options.parsed_with(_check_windows),
    metavar="WINDOW",
    help="Such as CC, C1:50%, C1:25-75% or C1:30ms. Repeat for several.",
)
@click.option(
    "--task", type=click.Choice(["ccr-detection"]), default="ccr-detection", show_default=True
)
@click.option("--model", "models", multiple=True, metavar="NAME", help="Default: every model.")
@click.option("--tokens", metavar="ccr|FILE", help="A finder or a sheet, in place of the task's.")
@click.option("--label", metavar="COLUMN", help="The classes to predict, in place of the task's.")
@options.layers("all but 0")
@click.option(
    "--classifier", type=click.Choice(["mlp", "logistic"]), default="mlp", show_default=True
)
@click.option("--where", metavar="SQL", help="Use only the tokens for which this is true.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=42, show_default=True)
@options.device
@click.option("--out", type=options.FOLDER, help="Default: a new folder under ./results.")
def probe(
    location: str,
    windows: tuple[str, ...],
    task: str,
    models: tuple[str, ...],
    tokens: str | None,
    label: str | None,
    layers: tuple[int, ...] | None,
    classifier: str,
    where: str | None,
    seed: int,
    device: str,
    out: Path | None,
) -> None:
    """Train a classifier on each layer's mean over a window, and test it on other speakers."""
    from embstore.compute import pick_device
    from embstore.probes.experiment import Experiment, prepare, run
    from embstore.probes.results import FIGURE, unused_folder, write_results
    from embstore.probes.tasks import TASKS, Task

    chosen = TASKS[task]
    if (tokens or chosen.tokens, label or chosen.label) != (chosen.tokens, chosen.label):
        if label is None:
            raise click.UsageError("--tokens needs --label, the column to predict.")
        chosen = Task("probe", tokens or chosen.tokens, label)
    store, chosen_device = embstore.open(location), pick_device(device)
    prepared = prepare(store, Experiment(chosen, windows, models, layers, classifier, where, seed))
    _print_sample(prepared)

    out = out or unused_folder(chosen.name)
    out.mkdir(parents=True, exist_ok=True)
    with progress(" fits/s") as advance:
        advance(chosen.name, 0, prepared.fits)
        results = run(
            prepared, chosen_device, lambda fits: advance(chosen.name, fits, prepared.fits)
        )
    _print_scores(prepared, write_results(out, store, prepared, results, chosen_device))
    if results.unconverged:
        say(f"{counted(results.unconverged, 'fit')} stopped at the cap, before converging.")
    click.echo(f"\nResults: {out}\nFigure:  {out / FIGURE}.png")


def _print_sample(prepared: Prepared) -> None:
    task, tokens = prepared.experiment.task, prepared.sample.tokens
    speakers = counted(tokens["speaker"].n_unique(), "speaker")
    click.echo(f"{task.name}: {task.label} in {counted(tokens.height, 'token')} from {speakers}\n")
    if prepared.sample.dropped:
        dropped = ([reason, f"{count:,}"] for reason, count in prepared.sample.dropped.items())
        print_table(["left out", "tokens"], dropped)
        click.echo()
    rules = prepared.window_rules()
    click.echo("Tokens whose frames are:")
    print_table(rules.columns, rules.rows(), left=2)


def _print_scores(prepared: Prepared, scores: pl.DataFrame) -> None:
    from embstore.probes.scores import chance_level, over_folds

    experiment = prepared.experiment
    chance = chance_level(prepared.sample.tokens[experiment.task.label])
    click.echo(
        f"\nAccuracy of the {experiment.classifier} in %, mean ± SD over {experiment.task.folds} "
        f"speaker-disjoint folds. Chance is {100 * chance:.1f}."
    )
    for model in over_folds(scores, "accuracy").partition_by("model"):
        curves = model.partition_by("window")
        columns = [
            [
                f"{100 * mean:.1f} ± {100 * sd:4.1f}"
                for mean, sd in curve.select("mean", "sd").rows()
            ]
            + [f"{100 * curve['mean'].to_numpy().mean():.1f}{'':7}"]
            for curve in curves
        ]
        click.echo(f"\n{model['model'][0]}")
        header = ["layer", *(f"{curve['window'][0]:<11}" for curve in curves)]
        print_table(header, zip([*curves[0]["layer"], "mean"], *columns, strict=True))
