"""From a plan to its results, for `probe` and `study`. This needs torch."""

from functools import cached_property
from pathlib import Path

import polars as pl
from matplotlib.figure import Figure

from embstore.api._arguments import Location, path_of
from embstore.api._cluster import connected
from embstore.api._progress import progress, say
from embstore.api.results import Results, plain
from embstore.compute.devices import pick_device
from embstore.probes.analysis.estimates import Analysis, analyse
from embstore.probes.fit.study_plan import Plan
from embstore.probes.fit.study_run import run_plan
from embstore.probes.output.checks import check_outputs
from embstore.probes.output.folder import results_folders
from embstore.probes.output.results import (
    PREDICTIONS,
    figures_of,
    predictions_of,
    record_of,
    tables_of,
    write_results,
)


class Computed(Results):
    """Results that were made in this process."""

    def __init__(self, analysis: Analysis, command: str) -> None:
        self.analysis, self.command, self.record = analysis, command, record_of(analysis)

    @property
    def figures(self) -> list[str]:
        return list(figures_of(self.analysis))

    def _tables(self) -> dict[str, pl.DataFrame]:
        return {PREDICTIONS: pl.concat(predictions_of(self.analysis.run))} | self._summaries

    def _table(self, name: str) -> pl.DataFrame:
        """Without making the predictions, which may be large."""
        return plain(self._summaries[f"{name}.csv"])

    @cached_property
    def _summaries(self) -> dict[str, pl.DataFrame]:
        return tables_of(self.analysis)

    def _draw(self, name: str) -> Figure:
        return figures_of(self.analysis)[name]()

    def _write(self, folder: Path) -> None:
        write_results(folder, self.analysis, report=self.command == "study")


def run(
    plan: Plan, command: str, device: str, scheduler: str | None, out: Location | bool | None
) -> Computed:
    """`out` is a folder, or True for a new one under ./results. Fits are kept only with one."""
    check_outputs(plan)
    chosen = pick_device(device)

    def computed(fits: Path | None) -> Computed:
        name, total = plan.recipe.name, sum(probe.fits for probe in plan.probes)
        with connected(scheduler):
            with progress(" fits/s") as advance:
                advance(name, 0, total)
                done = run_plan(plan, chosen, fits, lambda count: advance(name, count, total))
            if done.new_fits < total:
                say(f"{done.new_fits:,} of {total:,} fits were new.")
            return Computed(analyse(done), command)

    if out is None or out is False:
        return computed(None)
    given = None if out is True else path_of(out)
    with results_folders(given, command, plan.recipe) as (folder, draft, fits):
        results = computed(fits)
        results._write(draft)
    results.folder = folder
    return results
