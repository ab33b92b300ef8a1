"""A score for each window and layer, with a panel for each encoder."""

from textwrap import fill

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from embstore.probes.analysis.scores import Floats, is_share, metric_title
from embstore.probes.fit.curve import JOINT, Curve
from embstore.probes.output.figures import panels
from embstore.probes.output.wording import variant
from embstore.probes.recipes import recipe
from embstore.probes.recipes.recipe import Metric

LEGEND = (
    "After the layers come the one picked on training data, the model and all baselines in "
    "one prediction, and the window's own baselines together."
)
ONE_METRIC = True

_ROW_INCHES = 0.36
_NARROWEST_INCHES = 2.4
_Cells = dict[str, Floats]
"""By the column's name, as (score, low or high; row)."""


def draw(
    figure: Figure, spec: recipe.Figure, rows: list[list[Curve]], scores: panels.Scores
) -> None:
    columns, metric = panels.encoders(rows), panels.metric_of(spec, rows[0])
    everything = [curve for row in rows for curve in row]
    shown = {encoder: panels.in_panel(everything, encoder, columns) for encoder in columns}
    cells = {name: _cells(name, own, everything, metric, scores) for name, own in shown.items()}
    names = {encoder: _names(curves) for encoder, curves in shown.items()}
    margin = 1.4 + 0.07 * max(len(name) for own in names.values() for name in own)
    width = (0.37 if is_share(metric) else 0.5) * max(map(len, cells.values()))
    heights = [_ROW_INCHES * max(len(curves), 2) for curves in shown.values()]
    figure.set_size_inches(margin + max(width, _NARROWEST_INCHES), sum(heights) + 1.1 * len(shown))
    values = np.concatenate([each[0] for own in cells.values() for each in own.values()])
    scale = Normalize()
    scale.autoscale(np.ma.masked_invalid(values))
    grid = figure.subplots(len(shown), height_ratios=heights, squeeze=False)[:, 0]
    for (encoder, curves), axes in zip(shown.items(), grid, strict=True):
        image = _draw_cells(axes, cells[encoder], metric, scale)
        layers = panels.layers_of(curves, encoder)
        after = {
            name.replace(JOINT, "baselines alone"): place
            for place, name in enumerate(cells[encoder])
            if place >= len(layers)
        }
        panels.label_layers(axes, layers, after, len(layers))
        axes.axvline(len(layers) - 0.5, color="white", lw=4)
        axes.set_yticks(range(len(curves)), names[encoder])
        axes.set(title=fill(encoder, 40), ylabel="Window")
    bar = figure.colorbar(image, ax=grid, pad=0.02, aspect=10 * sum(heights))
    bar.set_label(fill(metric_title(metric), int(16 * sum(heights))))
    panels.describe(figure, everything, "Small numbers")


def _names(curves: list[Curve]) -> list[str]:
    windows = [curve.window for curve in curves]
    if len(set(windows)) == len(windows):
        return windows
    names = {each: ", ".join(filter(None, [variant(each), each.window])) for each in curves}
    return list(panels.told_apart(names).values())


def _cells(
    encoder: str, curves: list[Curve], among: list[Curve], metric: Metric, scores: panels.Scores
) -> _Cells:
    layers = list(map(str, panels.layers_of(curves, encoder)))
    cells: _Cells = {}
    for row, curve in enumerate(curves):
        own = layers if panels.is_level(curve, encoder) else list(map(str, curve.layers))
        after = panels.summaries(curve) | {JOINT: panels.joint_baseline(curve, among)}
        for names, each in [(own, curve), *(([name], each) for name, each in after.items())]:
            values = np.broadcast_to(panels.plotted(each, metric, scores), (3, len(names)))
            for name, column in zip(names, values.T, strict=True):
                cells.setdefault(name, np.full((3, len(curves)), np.nan))[:, row] = column
    order = [*layers, panels.CHOSEN, panels.BESIDE, JOINT]
    return {name: cells[name] for name in order if name in cells}


def _draw_cells(axes: Axes, cells: _Cells, metric: Metric, scale: Normalize) -> AxesImage:
    score, low, high = np.stack(list(cells.values()), axis=-1)
    image = axes.imshow(score, cmap="Blues", norm=scale, aspect="auto")
    digits, fewer = (
        (".1f", ".0f") if is_share(metric) else (".2f" if metric == "pcc" else ".3g",) * 2
    )
    for cell in map(tuple, np.argwhere(~np.isnan(score))):
        row, column = cell
        lines = [
            (f"{score[cell]:{digits}}", 7.0, "baseline" if low[cell] < high[cell] else "center")
        ]
        if low[cell] < high[cell]:
            lines.append((f"\n\n{low[cell]:{fewer}}, {high[cell]:{fewer}}", 5.5, "center"))
        colour = "white" if scale(score[cell]) > 0.62 else "black"
        for text, size, place in lines:
            axes.text(
                column, row, text, ha="center", va=place, size=size, color=colour, in_layout=False
            )
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    return image
