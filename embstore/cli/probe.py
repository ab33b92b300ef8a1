from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import embstore
from embstore.api._defaults import SEED, TASK
from embstore.cli import options, probing
from embstore.cli.scores import print_results
from embstore.cli.terminal import print_dropped, print_table
from embstore.schemas.errors import counted

if TYPE_CHECKING:
    from embstore.api._running import Computed
    from embstore.probes.fit.probes import Plan


def _check_windows(windows: tuple[str, ...]) -> tuple[str, ...]:
    from embstore.schemas.window import parse_pair

    return tuple(window for window in windows if parse_pair(window))


@click.command()
@options.store
@click.option(
    "--window",
    "windows",
    multiple=True,
    callback=options.parsed_with(_check_windows),
    metavar="WINDOW",
    help="Such as CC, C1:50%, C1:30ms, CC+10ms or 'C1>CC'. Repeat for several. "
    "Default: the task's, or the whole token.",
)
@click.option("--task", default=TASK, metavar="STUDY-EXPERIMENT", show_default=True)
@probing.models
@click.option("--tokens", metavar="FINDER|FILE", help="ccr, phones, words, utterances or a sheet.")
@probing.find
@click.option("--metadata", metavar="FILE", help="A table of further columns, as for ingest.")
@click.option("--corrections", metavar="FILE", help="A sheet from `embstore tokens`, filled in.")
@probing.all_speakers
@options.encoding
@click.option("--label", metavar="COLUMN", help="What to predict, in place of the task's label.")
@click.option(
    "--label-type",
    type=click.Choice(["classes", "number"]),
    help="Default: number for a numeric column with over two values.",
)
@options.case("--label-case", "classes")
@options.case("--speaker-case", "speakers")
@options.layers("all but 0")
@click.option("--statistic", metavar="NAME", help="mean, the default, std, max, centre or frames.")
@click.option(
    "--normalise",
    type=click.Choice(["speaker", "none"]),
    help="Make each feature a z-score among its speaker's tokens. Default: the task's, or none.",
)
@click.option("--classifier", metavar="NAME", help="Such as mlp, the default, logistic or svm.")
@click.option(
    "--pooling",
    "poolings",
    multiple=True,
    metavar="NAME[:N]",
    help="Learn how to pool all layers and frames, as with time:5. Repeat for several.",
)
@click.option("--where", metavar="SQL", help="Use only the tokens for which this is true.")
@click.option(
    "--cap",
    type=click.IntRange(min=1),
    metavar="N",
    help="Take at most N tokens of a class, spread over speakers.",
)
@click.option(
    "--folds-by", metavar="COLUMN", help="What folds hold out, such as recording. Default: speaker."
)
@click.option(
    "--folds", type=click.IntRange(2, 100), metavar="N", help="Default: the task's, which is 4."
)
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=SEED, show_default=True)
@options.device
@options.scheduler
@probing.out
def probe(location: str, out: Path | None, **keywords: Any) -> None:
    """Train a classifier on each layer's mean over a window, and test it on other speakers."""
    print_probe(embstore.probe(location, out=out or True, on_plan=print_samples, **keywords))


def print_probe(results: Computed) -> None:
    print_results(results.analysis)
    for each in results.analysis.run.not_run:
        click.echo(f"\nNot run: {each.experiment}. {each.reason}")
    figure = Path(results.folder or "", f"{results.figures[0]}.png")
    click.echo(f"\nResults: {results.folder}\nFigure:  {figure}")


def print_samples(plan: Plan) -> None:
    from embstore.probes.design.labels import class_counts
    from embstore.probes.output.result_tables import frame_table

    for design in plan.designs:
        kind = "a number" if design.label_type == "number" else f"{len(design.classes)} classes"
        speakers = counted(design.tokens["speaker"].n_unique(), "speaker")
        click.echo(
            f"{design.name}: {design.experiment.label} ({kind}) in "
            f"{counted(design.tokens.height, 'token')} from {speakers}"
        )
        if design.label_type == "classes":
            click.echo(f"Classes: {class_counts(design.labels)}")
        click.echo()
        print_dropped(design.sample.dropped)
    frames = frame_table(plan).drop("tokens")[:, len(plan.designs) == 1 : -1]
    click.echo("Tokens whose frames are:")
    print_table(frames.columns, frames.rows(), left=frames.columns.index("window") + 1)
