from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import embstore
from embstore.api._keywords import TASK
from embstore.cli import options
from embstore.cli.terminal import print_blocks

if TYPE_CHECKING:
    from embstore.api._probe_results import ProbeResults
    from embstore.probes.fit.study_plan import Plan


@options.parsed_with
def _check_windows(windows: tuple[str, ...]) -> tuple[str, ...]:
    from embstore.schemas.window import parse_pair

    return tuple(window for window in windows if parse_pair(window))


@click.command()
@options.store
@options.repeated(
    "--window",
    "windows",
    "WINDOW",
    "Such as CC, C1:50%, C1:30ms, CC+10ms, C1@end:-40..20ms or 'C1>CC'. "
    "Default: the task's, or the whole token.",
    callback=_check_windows,
)
@options.text("--time", "WINDOW", "Probe each step of a window such as phone@start:-200..200ms.")
@options.flag("--generalise", "With --time, test each step's probe at all steps.")
@options.flag("--each-frame", "Make every frame an example of its token's label.")
@click.option("--task", default=TASK, metavar="STUDY-EXPERIMENT", show_default=True)
@options.models
@options.text("--tokens", "FINDER|FILE", "ccr, phones, words, utterances or a sheet.")
@options.token_filters
@options.corrections
@options.metadata
@options.text("--label", "COLUMN", "What to predict, in place of the task's label.")
@options.label_type
@options.label_case
@options.speaker_case
@options.layers("all but 0")
@options.text("--statistic", "NAME", "mean, the default, std, max, centre or frames.")
@options.choice(
    "--normalise",
    "Make each feature a z-score among its speaker's tokens. Default: the task's, or none.",
)
@options.text(
    "--classifier",
    "NAME",
    "mlp, lda, logistic, svm or ridge. Default: mlp, or lda with --time and --each-frame.",
)
@options.repeated(
    "--setting", "settings", "KEY=VALUE", "Such as shrinkage=0.3 for lda.", callback=options.pairs
)
@options.repeated("--pooling", "poolings", "NAME[:N]", "Learn how to pool frames, as with time:5.")
@options.count("--cap", "Take at most N tokens of a class, spread over speakers.")
@options.text("--folds-by", "COLUMN", "What folds hold out, such as recording. Default: speaker.")
@options.text("--folds", "N", "Default: the task's, which is 4.", type=click.IntRange(2, 100))
@options.seed
@options.device
@options.scheduler
@options.results_folder
def probe(**keywords: Any) -> None:
    """Train a classifier on each layer's mean over a window, and test it on other speakers."""
    print_probe(embstore.probe(on_plan=print_samples, **keywords))


def print_probe(results: ProbeResults) -> None:
    from embstore.probes.output.printout import probe_blocks

    print_blocks(probe_blocks(results.analysis))
    figure = Path(results.folder or "", f"{results.figures[0]}.png")
    click.echo(f"Results: {results.folder}\nFigure:  {figure}")


def print_samples(plan: Plan) -> None:
    from embstore.probes.output.printout import sample_blocks

    print_blocks(sample_blocks(plan))
