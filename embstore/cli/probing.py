"""What `probe`, `study` and `tokens` share."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from embstore.cli import options
from embstore.cli.terminal import progress, say

if TYPE_CHECKING:
    from embstore.probes.analysis.estimates import Analysis
    from embstore.probes.fit.probes import Plan


def _pairs(context: click.Context, parameter: click.Parameter, given: list[str]) -> dict[str, str]:
    if wrong := [each for each in given if "=" not in each]:
        raise click.BadParameter(f'"{wrong[0]}" is not KEY=VALUE, as in suffixed=true.')
    return dict(each.split("=", 1) for each in given)


find = click.option(
    "--find",
    multiple=True,
    callback=_pairs,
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


def run_and_write(
    plan: Plan, device: str, out: Path | None, *, report: bool
) -> tuple[Analysis, Path]:
    from embstore.compute.devices import pick_device
    from embstore.probes.analysis.estimates import analyse
    from embstore.probes.fit.loop import run_plan
    from embstore.probes.output.results import results_folders, write_results

    name, total = plan.recipe.name, sum(probe.fits for probe in plan.probes)
    chosen_device = pick_device(device)
    with results_folders(out, "study" if report else "probe", plan.recipe) as (folder, draft, fits):
        with progress(" fits/s") as advance:
            advance(name, 0, total)
            run = run_plan(plan, chosen_device, fits, lambda done: advance(name, done, total))
        if run.new_fits < total:
            say(f"{run.new_fits:,} of {total:,} fits were new.")
        analysis = analyse(run)
        write_results(draft, analysis, report=report)
    return analysis, folder
