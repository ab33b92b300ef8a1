"""The weight of each layer, for each level of the label."""

from textwrap import fill

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from embstore.probes.analysis.attention import attended, levels
from embstore.probes.fit.best import leaders
from embstore.probes.fit.curve import Curve
from embstore.probes.output.figures import panels
from embstore.probes.output.wording import probe_title
from embstore.probes.recipes import recipe

LEGEND = (
    "Weights are averaged over features and then over the test tokens of each level, whose number "
    "is in brackets. Each panel shows the width that did best on development data, with the "
    "first seed, and has a colour scale of its own."
)


def takes(curve: Curve) -> bool:
    if not curve.pooling or len(curve.layers) == 1:
        return False
    return bool(attended(curve.attention, "layers"))


def draw(
    figure: Figure, spec: recipe.Figure, rows: list[list[Curve]], scores: panels.Scores
) -> None:
    shown = leaders([curve for row in rows for curve in row])
    tables = [attended(leader.attention, "layers") for leader in shown]
    columns, layers = max(map(len, tables)), max(len(leader.layers) for leader in shown)
    figure.set_size_inches(columns * (2.1 + 0.14 * max(layers, 10)), 2.4 * len(shown))
    for line, (leader, kinds) in enumerate(zip(shown, tables, strict=True)):
        for column, (kind, table) in enumerate(kinds.items(), 1):
            axes = figure.add_subplot(len(shown), columns, line * columns + column)
            _draw_panel(figure, axes, leader, table)
            axes.set_title(fill(f'{probe_title(leader, shown)}, "{kind}" pooling', 44))
    panels.describe(figure, shown, more="Brackets count tokens.")


def _draw_panel(figure: Figure, axes: Axes, leader: Curve, table: pl.DataFrame) -> None:
    groups = table.join(levels(leader.design), on="token").sort("rank").partition_by("rank")
    means = [np.mean(group["weights"].to_list(), axis=0) for group in groups]
    weights, even = 100 * np.array(means), 100 / len(leader.layers)
    # Weights that are nearly even must look it.
    low, high = min(weights.min(), 0.95 * even), max(weights.max(), 1.05 * even)
    image = axes.imshow(weights, cmap="cividis", aspect="auto", vmin=low, vmax=high)
    axes.set_yticks(range(len(groups)), [f"{each['level'][0]} ({len(each):,})" for each in groups])
    panels.label_layers(axes, leader.layers, most=25)
    axes.set_ylabel(leader.design.experiment.label)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0, labelsize=7)
    figure.colorbar(image, ax=axes, label=f"Weight (%; even is {even:.1f})")
