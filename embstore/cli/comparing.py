"""What `similar`, `distance` and `measure` share."""

from collections.abc import Callable
from typing import Any

import click

from embstore.cli import options, probing

tokens = click.option(
    "--tokens", required=True, metavar="FINDER|FILE", help="Such as words or phones, or a sheet."
)
window = click.option("--window", metavar="WINDOW", help="Default: the whole token.")
corrections = click.option(
    "--corrections", metavar="FILE", help="A sheet from `embstore tokens`, filled in."
)


def metric(default: str) -> Callable[[Any], Any]:
    return click.option(
        "--metric",
        default=default,
        type=click.Choice(["cosine", "euclidean", "dtw"]),
        help=f"Between the windows' means, or with dtw their warped frames. Default: {default}.",
    )


def token_options(command: Any) -> Any:
    for option in (
        options.encoding,
        options.case("--speaker-case", "speakers"),
        options.case("--label-case", "values"),
        click.option("--where", metavar="SQL", help="Keep only the tokens for which this is true."),
        probing.all_speakers,
        corrections,
        click.option("--metadata", metavar="FILE", help="More columns for speakers or utterances."),
        probing.find,
    ):
        command = option(command)
    return command
