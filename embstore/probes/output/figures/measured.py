"""A measure's figure: a matrix for layers against layers, and otherwise lines over layers."""

from itertools import cycle, groupby
from operator import itemgetter
from textwrap import fill

import numpy as np
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from embstore.probes.analysis.measuring import Measured
from embstore.probes.distances.sample import Place
from embstore.probes.output.figures.panels import COLOURS, MARKERS, head, label_layers
from embstore.probes.output.figures.projected import draw_projection


def draw_measured(figure: Figure, measured: Measured) -> None:
    if "tokens" in measured.details:
        draw_projection(figure, measured)
    elif measured.conditions:
        _lines(figure, measured, measured.conditions)
    elif len({model for model, _ in measured.against}) == len(measured.against):
        _lines(figure, measured, [f"against {model}" for model, _ in measured.against])
    else:
        _matrix(figure, measured)
    head(figure, measured.basis)


def _lines(figure: Figure, measured: Measured, names: list[str]) -> None:
    models = list(dict.fromkeys(model for model, _ in measured.rows))
    figure.set_size_inches(2.1 + 2.7 * len(models), 2.6)
    panels = figure.subplots(1, len(models), sharey=True, squeeze=False)[0]
    for model, axes in zip(models, panels, strict=True):
        rows = [row for row, (each, _) in enumerate(measured.rows) if each == model]
        for name, values, colour, marker in zip(
            names, measured.values.T, cycle(COLOURS), cycle(MARKERS)
        ):
            axes.plot(
                values[rows], color=colour, marker=marker, ms=3.5, lw=1.3, label=fill(name, 24)
            )
        if (chance := getattr(measured.kind, "CHANCE", None)) is not None:
            axes.axhline(chance, color="0.45", lw=0.9, label="chance")
        label_layers(axes, [measured.rows[row][1] for row in rows])
        axes.set_title(fill(model, 36))
    panels[0].set_ylabel(_title(measured))
    panels[-1].legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize=7)


def _matrix(figure: Figure, measured: Measured) -> None:
    height, width = measured.values.shape
    figure.set_size_inches(2 + max(2.2, 0.16 * width), 1 + max(2.2, 0.16 * height))
    axes = figure.subplots()
    image = axes.imshow(measured.values, cmap="cividis", vmin=0, aspect="auto")
    for edge in _label(axes.xaxis, measured.against):
        axes.axvline(edge, color="white", lw=1.5)
    for edge in _label(axes.yaxis, measured.rows):
        axes.axhline(edge, color="white", lw=1.5)
    if any(isinstance(layer, str) for _, layer in measured.against):
        axes.tick_params("x", which="minor", labelrotation=90)
    for label in axes.get_yticklabels():
        label.set(rotation=90, verticalalignment="center")
    axes.spines[:].set_visible(False)
    figure.colorbar(image, label=_title(measured), aspect=18)


def _label(axis: Axis, places: list[Place]) -> list[float]:
    """Name each layer, and further out each model. Returns the edges between models."""
    sizes = {model: len(list(own)) for model, own in groupby(places, itemgetter(0))}
    layers = [str(layer) for _, layer in places]
    ends = np.cumsum(list(sizes.values())) - 0.5
    axis.remove_overlapping_locs = False
    axis.set_ticks(range(len(places)), layers, minor=True, fontsize=6)
    axis.set_ticks(ends - np.array(list(sizes.values())) / 2, list(sizes))
    axis.set_tick_params(which="both", length=0)
    axis.set_tick_params(which="major", pad=9 + 3.5 * max(map(len, layers)))
    return list(ends[:-1])


def _title(measured: Measured) -> str:
    name: str = measured.kind.NAME
    return name[0].upper() + name[1:]
