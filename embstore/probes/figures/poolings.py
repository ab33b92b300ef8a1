"""Each pooling's score with its interval, in a panel for each label and model."""

from textwrap import fill

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from embstore.probes.attentive.curve import PooledCurve, leaders, probe_title
from embstore.probes.bootstrap import estimate
from embstore.probes.curve import Curve
from embstore.probes.figures import panels
from embstore.probes.scores import is_share, metric_title
from embstore.schemas import recipe
from embstore.schemas.recipe import Metric

LEGEND = (
    "Points are scores over all test tokens, averaged over seeds, and bars 95% intervals over "
    "speakers. The dashed line is the linear baseline. Every pooling is tested on the same "
    "speakers, so bars that overlap do not show that two are alike: see the paired tests."
)

_MAX_COLUMNS = 3


def takes(curve: Curve) -> bool:
    return bool(curve.design.experiment.poolings)


def draw(figure: Figure, spec: recipe.Figure, rows: list[list[Curve]]) -> None:
    curves = [curve for row in rows for curve in row]
    shown = leaders(curves)
    columns = min(len(shown), _MAX_COLUMNS)
    lines = -(-len(shown) // columns)
    height = 1.1 + 0.17 * max(len(leader.family) for leader in shown)
    figure.set_size_inches(0.3 + 3.6 * columns, height * lines)
    for number, leader in enumerate(shown, 1):
        axes, metric = figure.add_subplot(lines, columns, number), panels.metric_of(spec, [leader])
        _draw_scores(axes, leader, metric)
        for each in (c for c in curves if c.is_baseline_of(leader) and c.encoder):
            level = _score(each, metric, leader)[0]
            axes.axvline(level, color="0.45", lw=0.9, linestyle=(0, (5, 2)))
        axes.set(title=fill(probe_title(leader, shown), 40), xlabel=metric_title(metric))


def _draw_scores(axes: Axes, leader: PooledCurve, metric: Metric) -> None:
    for place, curve in enumerate(leader.family):
        value, low, high = _score(curve, metric, leader)
        colour = "#D55E00" if curve is leader else "#0072B2"
        axes.plot([low, high], [place, place], color=colour, lw=1)
        axes.plot(value, place, "o", color=colour, ms=3.5)
    axes.set_yticks(range(len(leader.family)), [curve.pooling for curve in leader.family])
    axes.set_ylim(len(leader.family) - 0.4, -0.6)


def _score(curve: Curve, metric: Metric, leader: PooledCurve) -> np.ndarray:
    mean = estimate(curve, metric, leader.seeds[0]).mean
    return np.multiply([mean.value, mean.low, mean.high], 100 if is_share(metric) else 1)
