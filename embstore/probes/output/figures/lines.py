"""A score against layers: a panel for each encoder, and a line for each experiment and window."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain, cycle, pairwise
from textwrap import fill

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from embstore.probes.analysis.scores import Floats, metric_title
from embstore.probes.fit.curve import JOINT, Curve
from embstore.probes.output.figures import panels
from embstore.probes.output.wording import variant
from embstore.probes.recipes import recipe
from embstore.probes.recipes.recipe import Metric

LEGEND = (
    "Each line has its own baselines, in its colour, or grey if all share them: together as a "
    f'dashed line, and one by one on the right. "{panels.CHOSEN.capitalize()}" is the layer '
    f'picked on training data, and "{panels.BESIDE}" the model and all baselines in one '
    "prediction."
)

_PANEL_INCHES, _BASELINE_INCHES = 3.1, 0.2
_DASH = 3


@dataclass(frozen=True)
class _Look:
    name: str
    colour: str
    marker: str
    aside: float
    """From -0.5 to 0.5, which keeps the bars of several lines apart."""


_SHARED = _Look(JOINT, "0.35", "o", 0)


def draw(
    figure: Figure, spec: recipe.Figure, rows: list[list[Curve]], scores: panels.Scores
) -> None:
    columns = panels.encoders(rows)
    baselines = [list(dict.fromkeys(c.model for c in row if c.is_baseline)) for row in rows]
    widths = [_PANEL_INCHES] * len(columns) + [_BASELINE_INCHES * (1 + max(map(len, baselines)))]
    figure.set_size_inches(2.5 + sum(widths), 1 + len(rows) * (2.2 if len(rows) < 4 else 1.5))
    one_metric = len({panels.metric_of(spec, row) for row in rows}) == 1
    grid = figure.subplots(
        len(rows), len(widths), sharey=one_metric or "row", squeeze=False, width_ratios=widths
    )
    explained: list[object] = []
    for row, names, (*own, last) in zip(rows, baselines, grid, strict=True):
        metric, topic = panels.metric_of(spec, row), _topic(row)
        looks = _looks(_names(row, topic))
        for encoder, axes in zip(columns, own, strict=True):
            curves = panels.in_panel(row, encoder, columns)
            _draw_layers(axes, encoder, {curve: looks[curve] for curve in curves}, metric, scores)
        _draw_baselines(own, last, row, names, looks, metric, scores)
        own[0].set_ylabel("\n".join(filter(None, [_heading(row, rows), metric_title(metric)])))
        if explained != (explained := [topic, *dict.fromkeys(looks.values())]):
            _add_legend(last, topic, list(dict.fromkeys(looks.values())))
    ticks = [[list(map(str, axes.get_xticklabels())) for axes in line] for line in grid]
    repeated = [upper == lower for upper, lower in pairwise(ticks)]
    for axes in grid[:-1][repeated].flat:
        axes.tick_params(labelbottom=False)
        for text in axes.texts:
            text.set_visible(False)
    for title, axes in zip([*columns, "Baselines"], grid[0], strict=True):
        axes.set_title(fill(title, 42))
    panels.describe(figure, [curve for row in rows for curve in row], "Bands and bars")


def _facts(curve: Curve) -> list[str]:
    size = f"n\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}{(curve.folds > 0).sum():,}"
    experiment = curve.design.experiment
    normalised = [panels.NORMALISED] if experiment.normalise == "speaker" else []
    return [experiment.label, panels.classifier_name(curve), *normalised, size]


def _heading(row: list[Curve], rows: list[list[Curve]]) -> str:
    """What its lines share, and some line of another row lacks."""

    def shared(curves: Iterable[Curve]) -> set[str]:
        return set.intersection(*(set(_facts(c)) for c in curves if not c.is_baseline))

    own = shared(row) - shared(chain(*rows))
    names = [*row[0].design.variants, *(fact for fact in _facts(row[0]) if fact in own)]
    return fill(", ".join(dict.fromkeys(names)), 26)


def _topic(row: list[Curve]) -> str:
    """Such as "Detection", where several experiments' titles all start with "Detection, "."""
    titles = {curve.design.title for curve in row}
    starts = {title.partition(", ")[0] for title in titles}
    return starts.pop() if len(starts) == 1 < len(titles) and not starts & titles else ""


def _names(row: list[Curve], topic: str) -> dict[Curve, str]:
    """What tells each curve from the others of its row."""
    probed = [curve for curve in row if not curve.is_baseline]
    windows = Counter(design for design, _ in {(curve.design, curve.window) for curve in probed})
    facts = {curve: _facts(curve) for curve in probed}
    names = {}
    for curve in probed:
        title = curve.design.title.removeprefix(f"{topic}, ") if len(windows) > 1 else ""
        window = curve.window if windows[curve.design] > 1 or len(windows) == 1 else ""
        telling = [fact for fact in facts[curve] if not all(fact in own for own in facts.values())]
        words = filter(None, (variant(curve) or title, window, *telling))
        names[curve] = ", ".join(words)
    return {curve: fill(name, 26) for curve, name in panels.told_apart(names).items()}


def _looks(names: dict[Curve, str]) -> dict[Curve, _Look]:
    distinct = list(dict.fromkeys(names.values()))
    asides = (np.arange(len(distinct)) + 0.5) / len(distinct) - 0.5
    looks = map(_Look, distinct, cycle(panels.COLOURS), cycle(panels.MARKERS), asides)
    by_name = dict(zip(distinct, looks, strict=True))
    return {curve: by_name[name] for curve, name in names.items()}


def _draw_layers(
    axes: Axes, encoder: str, looks: dict[Curve, _Look], metric: Metric, scores: panels.Scores
) -> None:
    if not looks:
        axes.set_xticks([0.5], ["not probed"])
        return
    layers = panels.layers_of(list(looks), encoder)
    drawn = {name for curve in looks for name in panels.summaries(curve)}
    after = [name for name in (panels.CHOSEN, panels.BESIDE) if name in drawn]
    step = max(1, len(layers) / 8)
    places = {name: len(layers) - 1 + step * (n + 1.2) for n, name in enumerate(after)}
    for curve, look in looks.items():
        level = panels.is_level(curve, encoder)
        x = np.array([0, len(layers) - 1] if level else [layers.index(k) for k in curve.layers])
        values = np.broadcast_to(panels.plotted(curve, metric, scores), (3, len(x)))
        if np.ptp(x):
            x, (score, low, high) = np.sort(x), values[:, np.argsort(x)]
            axes.plot(x, score, color=look.colour, marker=look.marker, ms=3.5, lw=1.3, zorder=3)
            axes.fill_between(x, low, high, color=look.colour, alpha=0.3 / (1 + len(looks)), lw=0)
        else:
            _draw_point(axes, x[0] + 0.6 * look.aside, values[:, 0], look)
        for name, each in panels.summaries(curve).items():
            place = places[name] + 0.7 * step * look.aside
            _draw_point(axes, place, panels.plotted(each, metric, scores)[:, 0], look)
    panels.label_layers(axes, layers, places)
    end = max([len(layers) - 1, *places.values()])
    axes.set_xlim(-step / 2, end + step / 2)
    if after:
        axes.axvline(len(layers) - 1 + 0.55 * step, color="0.85", lw=0.7, zorder=0)


def _draw_baselines(
    beside: list[Axes],
    axes: Axes,
    row: list[Curve],
    names: list[str],
    looks: dict[Curve, _Look],
    metric: Metric,
    scores: panels.Scores,
) -> None:
    """Those of each design and window, like the first line that has them."""
    levels: dict[float, list[str]] = defaultdict(list)
    for place, name in enumerate(names):
        points = {
            look: panels.plotted(baseline, metric, scores)[:, 0]
            for baseline in row
            if baseline.is_baseline and baseline.model == name
            for look in [each for c, each in looks.items() if baseline.is_baseline_of(c)][:1]
        }
        everyone = all(any(b.model == name and b.is_baseline_of(c) for b in row) for c in looks)
        if everyone and len({values.tobytes() for values in points.values()}) == 1:
            points = {_SHARED: points.popitem()[1]}
        for look, values in points.items():
            _draw_point(axes, place + 0.7 * look.aside, values, look)
            if name == JOINT and not np.isnan(values[0]):
                levels[values[0]].append(look.colour)
    # Lines that coincide take turns with their dashes.
    for level, colours in levels.items():
        for turn, colour in enumerate(colours):
            dashes = (1.6 * _DASH * turn, (_DASH, _DASH * (1.6 * len(colours) - 1)))
            for each in beside:
                each.axhline(level, color=colour, lw=1, linestyle=dashes)
    short = [name.removesuffix(" alone").replace(JOINT, "all together") for name in names]
    axes.set_xticks(range(len(names)), short)
    axes.set_xlim(-0.7, len(names) - 0.3)
    panels.slant(axes)


def _draw_point(axes: Axes, x: float, values: Floats, look: _Look) -> None:
    axes.vlines(x, *values[1:], color=look.colour, lw=0.9)
    axes.plot(x, values[0], color=look.colour, marker=look.marker, ms=3.5, zorder=3)


def _add_legend(axes: Axes, title: str, looks: list[_Look]) -> None:
    lines = [Line2D([], [], color=look.colour, marker=look.marker, ms=3.5) for look in looks]
    dashed = Line2D([], [], color=_SHARED.colour, lw=1, linestyle=(0, (_DASH, 0.6 * _DASH)))
    axes.legend(
        [*lines, dashed],
        [*(look.name for look in looks), JOINT],
        title=title,
        title_fontproperties={"weight": "bold"},
        alignment="left",
        loc="upper left",
        bbox_to_anchor=(1, 1),
        fontsize=7,
    )
