"""Each pooling's score with its interval, in a panel for each label and model."""

from math import isnan
from textwrap import fill

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from embstore.probes.analysis.scores import metric_title
from embstore.probes.fit.best import leaders
from embstore.probes.fit.curve import Curve
from embstore.probes.output.figures import panels
from embstore.probes.output.wording import probe_title
from embstore.probes.recipes import recipe
from embstore.probes.recipes.recipe import Metric

LEGEND = (
    "Scores are averaged over seeds. Grey rows learn no pooling, and the dashed line is all "
    "baselines together. Every pooling is tested on the same "
    "tokens, so bars that overlap do not show that two are alike: see the paired tests."
)

_MAX_COLUMNS = 3


def takes(curve: Curve) -> bool:
    return bool(curve.design.experiment.poolings)


def draw(
    figure: Figure, spec: recipe.Figure, rows: list[list[Curve]], scores: panels.Scores
) -> None:
    curves = [curve for row in rows for curve in row]
    shown = leaders(curves)
    columns = min(len(shown), _MAX_COLUMNS)
    lines = -(-len(shown) // columns)
    listed = {
        each: [*each.family, *(c for c in curves if c.is_baseline_of(each))] for each in shown
    }
    height = 0.9 + 0.17 * max(map(len, listed.values()))
    figure.set_size_inches(0.9 + 4 * columns, height * lines)
    for number, (leader, own) in enumerate(listed.items(), 1):
        axes, metric = figure.add_subplot(lines, columns, number), panels.metric_of(spec, [leader])
        _draw_scores(axes, leader, own, metric, scores)
        axes.set(title=fill(probe_title(leader, shown), 40), xlabel=metric_title(metric))
    panels.describe(figure, shown, "Bars")


def _draw_scores(
    axes: Axes, leader: Curve, curves: list[Curve], metric: Metric, scores: panels.Scores
) -> None:
    values = {curve: panels.plotted(curve, metric, scores)[:, 0] for curve in curves}
    defined = [curve for curve in curves if not (curve.is_baseline and isnan(values[curve][0]))]
    for place, curve in enumerate(defined):
        colour = "0.45" if curve not in leader.poolings else panels.COLOURS[curve is leader]
        axes.hlines(place, *values[curve][1:], color=colour, lw=1)
        axes.plot(values[curve][0], place, "o", color=colour, ms=3.5)
    level = values[panels.joint_baseline(leader, curves)][0]
    axes.axvline(level, color="0.45", lw=0.9, linestyle=(0, (5, 2)))
    names = [_name(curve, leader) for curve in defined]
    axes.set_yticks(range(len(defined)), names)
    axes.set_ylim(len(defined) - 0.4, -0.6)


def _name(curve: Curve, leader: Curve) -> str:
    if curve is leader.beside:
        return f"linear, {panels.BESIDE}"
    return str(curve.key.get("pooling", curve.model.removesuffix(f" on {leader.model}")))
