"""A study's report: one HTML file with no scripts, which loads nothing else."""

from base64 import b64encode
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from embstore.probes.analysis.estimates import Analysis
from embstore.probes.output.figures import DPI, drawn_figures, figure_kind
from embstore.probes.output.report.findings import comparisons, control_notes, headlines
from embstore.probes.output.report.methods import methods
from embstore.probes.output.report.notes import figure_notes, hearing_note
from embstore.probes.output.report.sections import report_tables
from embstore.probes.recipes.recipe import Figure, Measure

_PNG_WIDTH = slice(16, 20)
_PIXELS_AN_INCH = 125


def render_report(analysis: Analysis, folder: Path) -> str:
    """`folder` already holds the figures."""
    run = analysis.run

    def shown(spec: Figure | Measure, legend: str, notes: list[str]) -> dict[str, object]:
        png = (folder / f"{spec.name}.png").read_bytes()
        # At one scale, so that letters have one size in all figures.
        width = int.from_bytes(png[_PNG_WIDTH]) * _PIXELS_AN_INCH // DPI
        image = {"png": b64encode(png).decode(), "width": width}
        return {"spec": spec, **image, "legend": legend, "notes": notes}

    figures = [
        shown(spec, figure_kind(spec.kind).LEGEND, figure_notes(spec, run))
        for spec in drawn_figures(run.plan.recipe, run.curves)
    ]
    figures += [shown(each.spec, each.kind.DESCRIPTION, [each.basis]) for each in analysis.measured]
    pages = Environment(
        loader=PackageLoader(__name__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return pages.get_template("report.html").render(
        recipe=run.plan.recipe,
        caveats=list(dict.fromkeys(filter(None, (each.sample.caveat for each in run.designs)))),
        hearing=hearing_note(run),
        headlines=headlines(analysis),
        control_notes=control_notes(analysis),
        comparisons=comparisons(analysis),
        figures=figures,
        tables=report_tables(analysis),
        too_small=[each for each in run.not_run if not each.command],
        lacking=[each for each in run.not_run if each.command],
        commands=list(dict.fromkeys(each.command for each in run.not_run if each.command)),
        methods=methods(run),
    )
