"""A score against time: as a map over layers, and as a line for each layer with the baselines."""

from itertools import cycle
from textwrap import fill

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from embstore.probes.analysis.scores import Floats, metric_title
from embstore.probes.fit.curve import JOINT, Curve
from embstore.probes.output.figures import panels
from embstore.probes.output.wording import probe_title, time_title
from embstore.probes.recipes import recipe
from embstore.probes.recipes.recipe import Metric

LEGEND = (
    "Each step is one frame of every token, with a probe of its own. The baselines use no frames, "
    "so they are the same at every step. Neighbouring sounds predict each other, so a score is "
    "to be read against them, and not against chance."
)
OVER_TIME = True

_DASHES = (":", (0, (9, 2)), (0, (1, 4)), "-.", (0, (3, 5)), (0, (6, 2, 1, 2, 1, 2)))
_LEGEND_ROWS = 18


def takes(curve: Curve) -> bool:
    return not curve.test_times_ms


def draw(
    figure: Figure, spec: recipe.Figure, rows: list[list[Curve]], scores: panels.Scores
) -> None:
    curves = [curve for row in rows for curve in row]
    courses = panels.courses(curves)
    figure.set_size_inches(10.2, 3.2 * len(courses))
    grid = figure.subplots(len(courses), 2, squeeze=False)
    for steps, (left, right) in zip(courses, grid, strict=True):
        first, metric = steps[0], panels.metric_of(spec, steps)
        values = np.stack([panels.plotted(step, metric, scores) for step in steps], axis=-1)
        times, layers = np.array([step.time_ms for step in steps]), first.layers
        image = left.pcolormesh(
            panels.step_edges(times), np.arange(len(layers) + 1) - 0.5, values[0], cmap="Blues"
        )
        figure.colorbar(image, ax=left, pad=0.02).set_label(metric_title(metric))
        ticks = range(0, len(layers), 1 + len(layers) // 14)
        left.set_yticks(ticks, [str(layers[tick]) for tick in ticks])
        title = probe_title(first, [each[0] for each in courses]).removesuffix(f", {first.model}")
        left.set(ylabel="Layer", title=fill(f"{first.model}: {title}", 50))
        _draw_lines(right, times, values, first)
        _draw_baselines(right, [c for c in curves if c.is_baseline_of(first)], metric, scores)
        right.set(ylabel=metric_title(metric), xlim=left.get_xlim())
        columns = 1 + len(right.lines) // (_LEGEND_ROWS + 1)
        right.legend(loc="upper left", bbox_to_anchor=(1, 1.04), fontsize=7, ncols=columns)
        for axes in (left, right):
            axes.set_xlabel(time_title(first))
            if times[0] < 0 < times[-1]:
                axes.axvline(0, color="0.4", lw=0.6)
    panels.describe(figure, curves, "Bands")


def _draw_lines(axes: Axes, times: Floats, values: Floats, step: Curve) -> None:
    colours = colormaps["viridis"](np.linspace(0, 0.92, len(step.layers)))
    lines = zip(step.layers, colours, *values, strict=True)
    for layer, colour, score, low, high in lines:
        axes.plot(times, score, color=colour, lw=1.2, marker="o", ms=1.8, label=f"layer {layer}")
        axes.fill_between(times, low, high, color=colour, alpha=0.3 / len(colours) ** 0.5, lw=0)


def _draw_baselines(
    axes: Axes, baselines: list[Curve], metric: Metric, scores: panels.Scores
) -> None:
    for baseline, dashes in zip(baselines, cycle(_DASHES)):
        score, low, high = panels.plotted(baseline, metric, scores)[:, 0]
        if baseline.model == JOINT:
            axes.axhline(score, color=panels.COLOURS[1], lw=1.2, ls="--", label=JOINT)
            if low < high:
                axes.axhspan(low, high, color=panels.COLOURS[1], alpha=0.12, lw=0)
        elif not np.isnan(score):
            axes.axhline(score, color="0.4", lw=0.8, linestyle=dashes, label=baseline.model)
