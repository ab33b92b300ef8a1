"""What the kinds of figure share: panels for each encoder, estimates, and names."""

from collections import Counter
from collections.abc import Mapping, Sequence
from textwrap import wrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from embstore.probes.analysis.bootstrap import MIN_UNITS, Estimates
from embstore.probes.analysis.scores import Floats, is_share, main_metric
from embstore.probes.fit.curve import JOINT, Curve
from embstore.probes.output.wording import units_of
from embstore.probes.recipes import recipe
from embstore.probes.recipes.recipe import Metric
from embstore.schemas.errors import listing
from embstore.schemas.layers import Layer, sort_layers

Scores = Mapping[Curve, Mapping[Metric, Estimates]]

# Okabe and Ito's colours, which colour-blind readers tell apart. Markers do so without colour.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "os^Dv<PX"
CHOSEN, BESIDE = "chosen layer", "with baselines"
NORMALISED = "normalised by speaker"

_MAX_TICKS = 13
_FEWEST_UNDER_A_TITLE = 6
_CHARACTERS_AN_INCH = 16.5
_LINE_INCHES = 0.14


def encoders(rows: Sequence[Sequence[Curve]]) -> list[str]:
    probed = [curve for row in rows for curve in row if not curve.is_baseline]
    studied = [curve.encoder for curve in probed if curve.encoder]
    return list(dict.fromkeys(studied or (curve.model for curve in probed)))


def in_panel(row: Sequence[Curve], encoder: str, columns: Sequence[str]) -> list[Curve]:
    """The encoder's curves, and those of features such as logmel that have no column."""
    homes = ((curve, curve.encoder or curve.model) for curve in row if not curve.is_baseline)
    return [curve for curve, home in homes if home == encoder or home not in columns]


def layers_of(curves: Sequence[Curve], encoder: str) -> list[Layer]:
    """Features with one layer that belong to no encoder are drawn across all of these."""
    placed = [curve for curve in curves if not is_level(curve, encoder)] or curves
    return sort_layers({layer for curve in placed for layer in curve.layers})


def is_level(curve: Curve, encoder: str) -> bool:
    return (curve.encoder or curve.model) != encoder and len(curve.layers) == 1


def metric_of(spec: recipe.Figure, row: Sequence[Curve]) -> Metric:
    return spec.metric or main_metric(row[0])


def plotted(curve: Curve, metric: Metric, scores: Scores) -> Floats:
    """Score, low and high, in the unit of the axis: for each layer, else in one column."""
    estimates = scores[curve][metric]
    shown = estimates.layers if curve.by_layer else [estimates.mean]
    scale = 100 if is_share(metric) else 1
    return np.asarray(scale * np.array([(each.value, each.low, each.high) for each in shown]).T)


def courses(curves: Sequence[Curve]) -> list[list[Curve]]:
    """The steps among these, for each probe."""
    steps: dict[object, list[Curve]] = {}
    for curve in (each for each in curves if each.time_ms is not None):
        steps.setdefault((curve.design, curve.model, curve.window), []).append(curve)
    return list(steps.values())


def step_edges(centres: Floats) -> Floats:
    half = (centres[1] - centres[0]) / 2
    return np.append(centres - half, centres[-1] + half)


def summaries(curve: Curve) -> dict[str, Curve]:
    """What is drawn after a curve's layers."""
    return {name: each for name, each in {CHOSEN: curve.best, BESIDE: curve.beside}.items() if each}


def joint_baseline(curve: Curve, among: Sequence[Curve]) -> Curve:
    return next(each for each in among if each.model == JOINT and each.is_baseline_of(curve))


def told_apart(names: Mapping[Curve, str]) -> dict[Curve, str]:
    """With its experiment's, where curves of several have one name."""
    designs = Counter(name for name, _ in {(name, curve.design) for curve, name in names.items()})
    return {
        curve: f"{curve.design.name}, {name}" if designs[name] > 1 else name
        for curve, name in names.items()
    }


def label_layers(
    axes: Axes, layers: Sequence[Layer], after: Mapping[str, float] = {}, most: int = _MAX_TICKS
) -> None:
    """Name the layers, at 0, 1, 2 and so on, and any places `after` them."""
    places = range(0, len(layers), 1 + (len(layers) - 1) // most)
    numbered = all(isinstance(layer, int) for layer in layers)
    names = [str(layers[place]) for place in places]
    if numbered and not after:
        axes.set_xticks(places, names)
        axes.set_xlabel("Layer")
    elif numbered and len(layers) >= _FEWEST_UNDER_A_TITLE:
        axes.set_xticks([*places, *after.values()], [*names, *after])
        slant(axes, len(places))
        # An axis's own title would stand below the slanted names, far from the numbers.
        middle, below = ((len(layers) - 1) / 2, 0), axes.get_xaxis_transform()
        axes.annotate("Layer", middle, (0, -25), below, "offset points", ha="center")
    else:
        names = [f"layer {name}" if name.isdigit() else name for name in names]
        axes.set_xticks([*places, *after.values()], [*names, *after])
        slant(axes)


def slant(axes: Axes, first: int = 0) -> None:
    for label in axes.get_xticklabels()[first:]:
        label.set(rotation=45, horizontalalignment="right", rotation_mode="anchor")


def describe(figure: Figure, curves: Sequence[Curve], band: str = "", more: str = "") -> None:
    """A figure is copied without its caption, so it says what it shows. `band` is as "Bars"."""
    probed = [curve for curve in curves if not curve.is_baseline]
    labels = dict.fromkeys(curve.design.experiment.label for curve in probed)
    normalised = all(curve.design.experiment.normalise == "speaker" for curve in probed)
    tested = [curve.design.tokens[curve.design.unit].filter(curve.folds > 0) for curve in probed]
    counts, units = [each.n_unique() for each in tested], units_of(c.design for c in probed)
    scopes = dict.fromkeys(c.design.scope for c in probed if c.design.unit != "speaker")
    intervals = (
        f"{band}: 95% intervals over {units}."
        if max(counts) >= MIN_UNITS
        else f"No intervals: they need {MIN_UNITS} {units}."
    )
    head(
        figure,
        f"Label: {listing(labels, 8)}.",
        f"Window: {listing(dict.fromkeys(curve.window for curve in probed), 8)}.",
        f"Classifier: {listing(dict.fromkeys(map(classifier_name, probed)))}.",
        f"Features: {NORMALISED}." if normalised else "",
        f"Tested on {_span(list(map(len, tested)))} tokens from {_span(counts)} held-out "
        f"{units if max(counts) > 1 else units[:-1]}.",
        "Each frame is an example." * any(curve.frames is not None for curve in probed),
        *(f"Scores generalise to {scope}." for scope in scopes),
        band and intervals,
        more,
    )


def head(figure: Figure, *sentences: str) -> None:
    """Write above the panels, in room that is added for it."""
    width, height = figure.get_size_inches()
    lines = wrap(" ".join(filter(None, sentences)), int(_CHARACTERS_AN_INCH * width))
    figure.set_size_inches(width, height + _LINE_INCHES * len(lines))
    figure.suptitle("\n".join(lines), x=0.06 / width, ha="left", size=7.5, color="0.25")


def classifier_name(curve: Curve) -> str:
    from embstore.probes.estimators import classifier_of  # Figures of distances need no torch.

    experiment = curve.design.experiment
    if experiment.poolings:
        return "a feed-forward head on each pooling"
    return classifier_of(experiment, curve.design.label_type).NAME


def _span(counts: Sequence[int]) -> str:
    return " to ".join(f"{count:,}" for count in sorted({min(counts), max(counts)}))
