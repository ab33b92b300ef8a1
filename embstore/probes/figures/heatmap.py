"""A score for each window and layer, with a panel for each encoder."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from embstore.probes.curve import Curve
from embstore.probes.figures import panels
from embstore.probes.scores import is_share, metric_title
from embstore.schemas import recipe
from embstore.schemas.recipe import Metric

LEGEND = "Cells give the mean and, below it, the standard deviation over folds."


def draw(figure: Figure, spec: recipe.Figure, rows: list[list[Curve]]) -> None:
    columns, metric = panels.encoders(rows), panels.metric_of(spec, rows[0])
    everything = [curve for row in rows for curve in row]
    shown = {encoder: panels.in_panel(everything, encoder, columns) for encoder in columns}
    widths = [len(panels.layers_of(curves, encoder)) + 1 for encoder, curves in shown.items()]
    height = max(map(len, shown.values()))
    figure.set_size_inches(1.3 + 0.245 * sum(widths), 0.8 + 0.34 * max(height, 3))
    means = np.concatenate([panels.plotted(c, metric)[0] for c in everything if c.layers])
    scale = Normalize(np.nanmin(means), np.nanmax(means))
    grid = figure.subplots(1, len(columns), width_ratios=widths, squeeze=False)[0]
    named: list[str] = []
    for (encoder, curves), axes in zip(shown.items(), grid, strict=True):
        image = _draw_panel(axes, encoder, curves, metric, scale)
        names = _names(curves)
        axes.set_yticks(range(len(curves)), names if names != named else [""] * len(names))
        named = names
    grid[0].set_ylabel("Window")
    figure.colorbar(image, ax=grid, label=metric_title(metric), pad=0.015, aspect=14)


def _names(curves: list[Curve]) -> list[str]:
    windows = [curve.window for curve in curves]
    if len(set(windows)) == len(windows):
        return windows
    return [f"{panels.variant(curve) or curve.design.name}, {curve.window}" for curve in curves]


def _draw_panel(
    axes: Axes, encoder: str, curves: list[Curve], metric: Metric, scale: Normalize
) -> AxesImage:
    layers = panels.layers_of(curves, encoder)
    means, sds = np.full((2, len(curves), len(layers)), np.nan)
    for row, curve in enumerate(curves):
        level = panels.is_level(curve, encoder)
        places = slice(None) if level else [layers.index(layer) for layer in curve.layers]
        means[row, places], sds[row, places] = panels.plotted(curve, metric)
    image = axes.imshow(means, cmap="Blues", norm=scale, aspect="auto")
    digits = ".1f" if is_share(metric) else ".2g"
    for row, column in np.argwhere(~np.isnan(means)):
        text = f"{means[row, column]:{digits}}\n±{sds[row, column]:{digits}}"
        colour = "white" if scale(means[row, column]) > 0.62 else "black"
        axes.text(
            column, row, text, ha="center", va="center", size=5.5, color=colour, in_layout=False
        )
    axes.set_xticks(range(len(layers)), map(str, layers))
    if any(isinstance(layer, str) for layer in layers):
        axes.tick_params("x", labelrotation=90)
    axes.set(title=encoder, xlabel="Layer")
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    return image
