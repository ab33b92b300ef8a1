"""A score against layers: a panel for each encoder, and a line for each experiment and window."""

from collections import Counter
from collections.abc import Iterable
from itertools import cycle
from textwrap import fill

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from embstore.probes.curve import Curve
from embstore.probes.figures import panels
from embstore.probes.scores import metric_title
from embstore.schemas import recipe
from embstore.schemas.layers import Layer
from embstore.schemas.recipe import Metric

LEGEND = (
    "Lines are means over folds, and bands one standard deviation. Grey lines are the baselines "
    "of the first line in a row."
)

# Okabe and Ito's colours, which colour-blind readers tell apart. Markers do so without colour.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
LOOKS = tuple(zip(_COLOURS, "os^Dv<P", strict=True))
_DASHES = ((), (5, 2), (1, 1.5), (5, 1.5, 1, 1.5), (9, 2, 2, 2))
_MAX_TICKS = 13
_PAGE_INCHES = 8.5


def draw(figure: Figure, spec: recipe.Figure, rows: list[list[Curve]]) -> None:
    columns = panels.encoders(rows)
    figure.set_size_inches(
        2.1 + 2.7 * len(columns), 0.5 + np.clip(_PAGE_INCHES, 1.1 * len(rows), 2.1 * len(rows))
    )
    one_metric = len({panels.metric_of(spec, row) for row in rows}) == 1
    grid = figure.subplots(len(rows), len(columns), sharey=one_metric or "row", squeeze=False)
    explained: tuple[str, ...] = ()
    for row, row_axes in zip(rows, grid, strict=True):
        metric, topic = panels.metric_of(spec, row), _topic(row)
        names = _names(row, topic)
        looks = cycle(LOOKS)
        styles = dict(zip(dict.fromkeys(names.values()), looks, strict=False))
        for encoder, axes in zip(columns, row_axes, strict=True):
            curves = panels.in_panel(row, encoder, columns)
            layers = panels.layers_of(curves, encoder)
            for curve in curves:
                level = panels.is_level(curve, encoder)
                places = range(len(layers)) if level else [layers.index(k) for k in curve.layers]
                _draw_curve(axes, curve, metric, list(places), names[curve], styles[names[curve]])
            _draw_baselines(axes, row, metric)
            label_layers(axes, layers)
        design = row[0].design
        heading = ", ".join(design.variants)
        heading = heading and f"{heading} (n = {len(design.labels):,})"
        if heading and one_metric:
            row_axes[0].set_ylabel(heading)
            figure.supylabel(metric_title(metric), size=8)
        else:
            row_axes[0].set_ylabel("\n".join(filter(None, [heading, metric_title(metric)])))
        lines = _labelled_lines(row_axes)
        if (topic, *lines) != explained:
            _add_legend(row_axes[-1], topic, lines)
        explained = topic, *lines
    for encoder, top, bottom in zip(columns, grid[0], grid[-1], strict=True):
        top.set_title(encoder)
        bottom.set_xlabel("Layer")


def label_layers(axes: Axes, layers: list[Layer]) -> None:
    step = 1 + (len(layers) - 1) // _MAX_TICKS
    axes.set_xticks(range(0, len(layers), step), map(str, layers[::step]))
    if any(isinstance(layer, str) for layer in layers):
        axes.tick_params("x", labelrotation=90)


def _topic(row: list[Curve]) -> str:
    """Such as "Detection", where several experiments' titles all start with "Detection, "."""
    titles = {curve.design.title for curve in row}
    starts = {title.partition(", ")[0] for title in titles}
    return starts.pop() if len(starts) == 1 < len(titles) and not starts & titles else ""


def _names(row: list[Curve], topic: str) -> dict[Curve, str]:
    """What tells each curve from the others of its row."""
    probed = [curve for curve in row if not curve.is_baseline]
    windows = Counter(design for design, _ in {(curve.design, curve.window) for curve in probed})
    names = {}
    for curve in probed:
        title = curve.design.title.removeprefix(f"{topic}, ") if len(windows) > 1 else ""
        window = curve.window if windows[curve.design] > 1 or len(windows) == 1 else ""
        words = filter(None, (panels.variant(curve) or title, window))
        names[curve] = fill(", ".join(words), 26)
    return names


def _draw_curve(
    axes: Axes, curve: Curve, metric: Metric, places: list[int], name: str, style: tuple[str, str]
) -> None:
    order = np.argsort(places)
    x = np.array(places)[order]
    mean, sd = (np.broadcast_to(each, x.shape)[order] for each in panels.plotted(curve, metric))
    colour, marker = style
    axes.plot(x, mean, color=colour, marker=marker, ms=3.5, lw=1.3, label=name, zorder=3)
    if len(x) > 1:
        axes.fill_between(x, mean - sd, mean + sd, color=colour, alpha=0.13, lw=0)
    else:
        axes.errorbar(x, mean, sd, color=colour, capsize=3)


def _draw_baselines(axes: Axes, row: list[Curve], metric: Metric) -> None:
    first = row[0]
    own = (c for c in row if c.is_baseline and (c.design, c.window) == (first.design, first.window))
    for curve, dashes in zip(own, cycle(_DASHES)):
        if not np.isnan(level := panels.plotted(curve, metric)[0][0]):
            axes.axhline(level, color="0.45", lw=0.9, linestyle=(0, dashes), label=curve.model)


def _labelled_lines(row_axes: Iterable[Axes]) -> dict[str, Line2D]:
    lines = {str(line.get_label()): line for axes in row_axes for line in axes.get_lines()}
    return {name: line for name, line in lines.items() if not name.startswith("_")}


def _add_legend(axes: Axes, title: str, lines: dict[str, Line2D]) -> None:
    axes.legend(
        lines.values(),
        lines.keys(),
        title=title,
        title_fontproperties={"weight": "bold"},
        alignment="left",
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        fontsize=7,
        handlelength=2.6,
    )
