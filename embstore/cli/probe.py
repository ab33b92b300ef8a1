from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import embstore
from embstore.api._defaults import SEED, TASK
from embstore.cli import options, probing
from embstore.cli.terminal import print_blocks

if TYPE_CHECKING:
    from embstore.api._running import Computed
    from embstore.probes.fit.study_plan import Plan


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
    help="Such as CC, C1:50%, C1:30ms, CC+10ms, C1@end:-40..20ms or 'C1>CC'. "
    "Repeat for several. Default: the task's, or the whole token.",
)
@click.option(
    "--time", metavar="WINDOW", help="Probe each step of a window such as phone@start:-200..200ms."
)
@click.option(
    "--generalise", is_flag=True, help="With --time, test each step's probe at all steps."
)
@click.option(
    "--each-frame", is_flag=True, help="Make every frame an example of its token's label."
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
@click.option(
    "--classifier",
    metavar="NAME",
    help="mlp, lda, logistic, svm or ridge. Default: mlp, or lda with --time and --each-frame.",
)
@click.option(
    "--setting",
    "settings",
    multiple=True,
    callback=probing.pairs,
    metavar="KEY=VALUE",
    help="A setting of the classifier, such as shrinkage=0.3. Repeat for several.",
)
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
    from embstore.probes.output.printout import probe_blocks

    print_blocks(probe_blocks(results.analysis))
    figure = Path(results.folder or "", f"{results.figures[0]}.png")
    click.echo(f"Results: {results.folder}\nFigure:  {figure}")


def print_samples(plan: Plan) -> None:
    from embstore.probes.output.printout import sample_blocks

    print_blocks(sample_blocks(plan))
