"""Figures. Each kind is one file with `draw(figure, spec, rows)`, which also sets the size.

Its `LEGEND` says how to read it, after the recipe's caption. It draws curves by layer, unless
it has `takes(curve)` to say which it draws.
"""

from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from embstore.probes.curve import Curve
from embstore.probes.plugins import plugin
from embstore.schemas import recipe

FORMATS = ("png", "pdf")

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

    return [spec for spec in study.figure if ran(spec) & (spec.names & optional or spec.names)]


def save_figure(spec: recipe.Figure, curves: list[Curve], folder: Path) -> None:
    """Draw those of its experiments that ran."""
    rows = [row for names in spec.experiments for row in _rows(names, _taken(spec, curves))]
    save_drawing(spec.name, lambda figure: figure_kind(spec.kind).draw(figure, spec, rows), folder)


def save_drawing(name: str, draw: Callable[[Figure], None], folder: Path) -> None:
    with matplotlib.rc_context(_STYLE):
        layout = ConstrainedLayoutEngine()
        figure = Figure(layout=layout)
        draw(figure)
        # Once, where saving would lay it out for each format.
        layout.execute(figure)
        figure.set_layout_engine(None)
        figure.savefig(folder / f"{name}.png", dpi=200)
        figure.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})


def _taken(spec: recipe.Figure, curves: list[Curve]) -> list[Curve]:
    takes = getattr(figure_kind(spec.kind), "takes", lambda c: not c.design.experiment.poolings)
    return list(filter(takes, curves))


def _rows(names: tuple[str, ...], curves: list[Curve]) -> list[list[Curve]]:
    """An experiment has a row for each of its `labels`, and each value of its `each`."""
    rows: dict[object, list[Curve]] = {}
    for name in names:
        for curve in (each for each in curves if each.design.experiment.name == name):
            rows.setdefault(curve.design.variants, []).append(curve)
    return list(rows.values())
