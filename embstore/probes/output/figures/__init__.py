"""Figures. Each kind is one file with `draw(figure, spec, rows, scores)`, which sets the size.

It draws the estimates that the text quotes, and names its label, classifier, sample and band.
Its `LEGEND` says how to read it, after the recipe's caption. It draws curves by layer, unless
it has `takes(curve)` to say which it draws. Only a kind with `OVER_TIME` gets time courses.
"""

from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from embstore.inputs.plugins import plugin
from embstore.probes.fit.curve import Curve
from embstore.probes.output.figures.panels import Scores
from embstore.probes.recipes import recipe

DPI = 200

_STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # Journals refuse the default, Type 3.
    "text.parse_math": False,  # A name with dollar signs stays text.
}


def figure_kind(name: str) -> ModuleType:
    return plugin(__name__, "draw", name, "kind of figure")


def drawn_figures(study: recipe.Recipe, curves: list[Curve]) -> list[recipe.Figure]:
    """One that names optional experiments is about those, so it waits for one of them."""
    optional = {each.name for each in study.experiment if each.optional}

    def ran(spec: recipe.Figure) -> set[str]:
        return {c.design.experiment.name for c in _taken(spec, curves) if not c.is_baseline}

    drawn = [spec for spec in study.figure if ran(spec) & (spec.names & optional or spec.names)]
    return drawn or [_main_figure(curves)]


def _main_figure(curves: list[Curve]) -> recipe.Figure:
    """For a recipe that draws none: the first of the experiments among the findings."""
    first = max((curve.design.experiment for curve in curves), key=lambda each: each.headline)
    kind, name = ("poolings", "by_pooling") if first.poolings else ("lines", "by_layer")
    if first.time:
        kind, name = "time_course", "by_time"
    title = first.title or first.name
    return recipe.Figure(
        name=f"scores_{name}", kind=kind, title=title, experiments=((first.name,),)
    )


def make_figure(spec: recipe.Figure, curves: list[Curve], scores: Scores) -> Figure:
    """Of those of its experiments that ran."""
    rows = [row for names in spec.experiments for row in _rows(names, _taken(spec, curves))]
    return drawing(lambda figure: figure_kind(spec.kind).draw(figure, spec, rows, scores))


def drawing(draw: Callable[[Figure], None]) -> Figure:
    with matplotlib.rc_context(_STYLE):
        layout = ConstrainedLayoutEngine()
        figure = Figure(layout=layout)
        draw(figure)
        # Once, where saving would lay it out for each format.
        layout.execute(figure)
        figure.set_layout_engine(None)
    return figure


def save_figures(figures: Mapping[str, Callable[[], Figure]], folder: Path) -> list[str]:
    """Draw and save each under its name. Returns the files' names."""
    for name, draw in figures.items():
        figure = draw()
        with matplotlib.rc_context(_STYLE):
            figure.savefig(folder / f"{name}.png", dpi=DPI)
            figure.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})
    return [f"{name}.{suffix}" for name in figures for suffix in ("png", "pdf")]


def _taken(spec: recipe.Figure, curves: list[Curve]) -> list[Curve]:
    own = getattr(figure_kind(spec.kind), "takes", None)
    timed = getattr(figure_kind(spec.kind), "OVER_TIME", False)
    takes = own or (lambda curve: not curve.design.experiment.poolings)
    return [c for c in curves if bool(c.design.experiment.time) == timed and takes(c)]


def _rows(names: tuple[str, ...], curves: list[Curve]) -> list[list[Curve]]:
    """An experiment has a row for each of its `labels`, and each value of its `each`.

    Classes and numbers have no metric in common, and so no row.
    """
    rows: dict[object, list[Curve]] = {}
    for name in names:
        for curve in (each for each in curves if each.design.experiment.name == name):
            rows.setdefault((curve.design.variants, curve.design.label_type), []).append(curve)
    return [row for row in rows.values() if not all(curve.is_baseline for curve in row)]
