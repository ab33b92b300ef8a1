"""A study's report: one HTML file with no scripts, which loads nothing else."""

from base64 import b64encode
from collections.abc import Iterable
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from embstore.probes.analysis.cautions import cautions
from embstore.probes.analysis.estimates import Analysis
from embstore.probes.analysis.measuring import Measured
from embstore.probes.output.figures import DPI, drawn_figures, figure_kind
from embstore.probes.output.measure_summary import measure_table
from embstore.probes.output.report import findings
from embstore.probes.output.report.methods import methods
from embstore.probes.output.report.sections import difference_table, report_tables
from embstore.probes.output.wording import units_of
from embstore.probes.recipes.recipe import Figure, Measure, Recipe

_PNG_WIDTH = slice(16, 20)
_PIXELS_AN_INCH = 125


def render_report(analysis: Analysis, folder: Path) -> str:
    """`folder` already holds the figures."""
    run = analysis.run
    figures = [
        _shown(folder, spec, figure_kind(spec.kind).LEGEND, findings.figure_notes(spec, run))
        for spec in drawn_figures(run.plan.recipe, run.drawn)
    ]
    figures += _measure_figures(analysis.measured, folder)
    return template("report.html").render(
        recipe=run.plan.recipe,
        caveats=list(dict.fromkeys(filter(None, (each.sample.caveat for each in run.designs)))),
        units=units_of(run.designs),
        analysis=analysis,
        findings=findings,
        cautions=cautions,
        control_notes=list(findings.control_notes(analysis)),
        comparisons=difference_table(analysis, [each.title for each in run.plan.recipe.comparison]),
        figures=figures,
        tables=report_tables(analysis),
        too_small=[each for each in run.not_run if not each.command],
        lacking=[each for each in run.not_run if each.command],
        commands=list(dict.fromkeys(each.command for each in run.not_run if each.command)),
        methods=methods(run),
    )


def render_measures(recipe: Recipe, measured: list[Measured], folder: Path) -> str:
    """For a recipe that has no experiment."""
    shown = zip(_measure_figures(measured, folder), map(measure_table, measured), strict=True)
    return template("measures.html").render(recipe=recipe, measures=shown)


def _measure_figures(measured: list[Measured], folder: Path) -> list[dict[str, object]]:
    return [_shown(folder, each.spec, each.kind.DESCRIPTION, [each.basis]) for each in measured]


def _shown(
    folder: Path, spec: Figure | Measure, legend: str, notes: Iterable[str]
) -> dict[str, object]:
    png = (folder / f"{spec.name}.png").read_bytes()
    # At one scale, so that letters have one size in all figures.
    width = int.from_bytes(png[_PNG_WIDTH]) * _PIXELS_AN_INCH // DPI
    image = {"png": b64encode(png).decode(), "width": width}
    return {"spec": spec, **image, "legend": legend, "notes": notes}


def template(name: str) -> Template:
    pages = Environment(
        loader=PackageLoader(__name__, ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return pages.get_template(name)
