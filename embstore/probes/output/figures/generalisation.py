"""A score for each step of training and each step of testing, with a panel for each layer."""

import numpy as np
from matplotlib.colors import Normalize
from matplotlib.figure import Figure, SubFigure

from embstore.probes.analysis.scores import is_share, metric_title, pooled
from embstore.probes.fit.curve import Curve
from embstore.probes.output.figures import panels
from embstore.probes.output.wording import probe_title, time_title
from embstore.probes.recipes import recipe

LEGEND = (
    "Each row of a panel is one probe, tested at every step. A narrow diagonal means that the "
    "code for the label changes with time, and a square that it stays."
)
OVER_TIME = True

_COLUMNS, _PANEL_INCHES = 6, 1.55


def takes(curve: Curve) -> bool:
    return bool(curve.test_times_ms)


def draw(
    figure: Figure, spec: recipe.Figure, rows: list[list[Curve]], scores: panels.Scores
) -> None:
    curves = [curve for row in rows for curve in row]
    courses = panels.courses(curves)
    columns = min(_COLUMNS, max(len(steps[0].layers) for steps in courses))
    inches = _PANEL_INCHES * (2 if columns < 3 else 1)
    lines = [-(-len(steps[0].layers) // columns) for steps in courses]
    heights = [0.7 + (inches + 0.35) * each for each in lines]
    figure.set_size_inches(1.5 + inches * columns, sum(heights))
    parts = figure.subfigures(len(courses), height_ratios=heights, squeeze=False)[:, 0]
    for steps, part, count in zip(courses, parts, lines, strict=True):
        _draw_course(part, spec, steps, (count, columns))
        title = probe_title(steps[0], [each[0] for each in courses])
        part.suptitle(f"{steps[0].model}: {title.removesuffix(f', {steps[0].model}')}", size=9)
    panels.describe(figure, curves)


def _draw_course(
    figure: SubFigure, spec: recipe.Figure, steps: list[Curve], shape: tuple[int, int]
) -> None:
    layers, metric = steps[0].layers, panels.metric_of(spec, steps)
    edges = panels.step_edges(np.array(steps[0].test_times_ms))
    values = np.stack([pooled(step, metric).reshape(len(layers), -1) for step in steps], axis=1)
    values *= 100 if is_share(metric) else 1
    scale = Normalize()
    scale.autoscale(np.ma.masked_invalid(values))
    grid = figure.subplots(*shape, squeeze=False, sharey=True)
    for layer, own, axes in zip(layers, values, grid.flat, strict=False):
        image = axes.pcolormesh(edges, edges, own, cmap="Blues", norm=scale)
        axes.set(title=f"Layer {layer}", aspect=1)
        if edges[0] < 0 < edges[-1]:
            axes.axhline(0, color="0.4", lw=0.5)
            axes.axvline(0, color="0.4", lw=0.5)
    for axes in grid.flat[len(layers) :]:
        axes.set_visible(False)
    figure.supxlabel(time_title(steps[0], "Tested at this time"), size=8)
    figure.supylabel("Trained at this time (ms)", size=8)
    figure.colorbar(image, ax=grid, pad=0.02).set_label(metric_title(metric))
