"""What `probe`, `study` and `tokens` share."""

from __future__ import annotations

import click

from embstore.cli import options


def pairs(context: click.Context, parameter: click.Parameter, given: list[str]) -> dict[str, str]:
    if wrong := [each for each in given if "=" not in each]:
        raise click.BadParameter(f'"{wrong[0]}" is not KEY=VALUE, as in suffixed=true.')
    return dict(each.split("=", 1) for each in given)


find = click.option(
    "--find",
    multiple=True,
    callback=pairs,
    metavar="KEY=VALUE",
    help="An option of the finder, such as pattern=NG. Repeat for several.",
)
all_speakers = click.option(
    "--all-speakers", is_flag=True, help="Take interviewers' tokens too, where a corpus marks them."
)
models = click.option(
    "--model", "models", multiple=True, metavar="NAME", help="Default: every trained encoder."
)
out = click.option("--out", type=options.FOLDER, help="Default: a new folder under ./results.")
