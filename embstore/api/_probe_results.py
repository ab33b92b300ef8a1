"""From a plan to its results, for `probe` and `study`. This needs torch."""

from functools import cached_property
from pathlib import Path

import polars as pl
from matplotlib.figure import Figure

from embstore.api._cluster import connected
from embstore.api._keywords import Out
from embstore.api._progress import progress, say
from embstore.api.results import Results, computed_into, plain
from embstore.compute.devices import pick_device
from embstore.probes.analysis.estimates import Analysis, analyse
from embstore.probes.fit.study_plan import Plan
from embstore.probes.fit.study_run import run_plan
from embstore.probes.output import results as output
from embstore.probes.output.checks import check_outputs


class ProbeResults(Results):
    def __init__(self, analysis: Analysis, command: str) -> None:
        self.analysis, self.command, self.record = analysis, command, output.record_of(analysis)

    @property
    def figures(self) -> list[str]:
        return list(output.figures_of(self.analysis))

    def _tables(self) -> dict[str, pl.DataFrame]:
        predictions = pl.concat(output.predictions_of(self.analysis.run))
        return {output.PREDICTIONS: predictions} | self._summaries

    def _table(self, name: str) -> pl.DataFrame:
        """The predictions may be large, so they are gathered only when asked for."""
        summary = self._summaries.get(f"{name}.csv")
        return super()._table(name) if summary is None else plain(summary)

    @cached_property
    def _summaries(self) -> dict[str, pl.DataFrame]:
        return output.tables_of(self.analysis)

    def _draw(self, name: str) -> Figure:
        return output.figures_of(self.analysis)[name]()

    def _write(self, folder: Path) -> None:
        output.write_results(folder, self.analysis, report=self.command == "study")


def run_probes(
    plan: Plan, command: str, device: str, scheduler: str | None, out: Out
) -> ProbeResults:
    check_outputs(plan)
    chosen = pick_device(device)

    def compute(fits: Path | None) -> ProbeResults:
        name, total = plan.recipe.name, sum(probe.fits for probe in plan.probes)
        with connected(scheduler):
            with progress(" fits/s") as advance:
                advance(name, 0, total)
                done = run_plan(plan, chosen, fits, lambda count: advance(name, count, total))
            if done.new_fits < total:
                say(f"{done.new_fits:,} of {total:,} fits were new.")
            return ProbeResults(analyse(done), command)

    return computed_into(out, command, plan.recipe, compute)
