"""A confusion matrix for each model and window, and for each layer where they are few."""

from math import ceil, sqrt
from textwrap import fill

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from embstore.probes.analysis.confusions import confusion
from embstore.probes.fit.curve import Curve
from embstore.probes.output.figures import panels
from embstore.probes.recipes import recipe

LEGEND = (
    f'The "{panels.CHOSEN}" was picked in each fold, without its test tokens. confusion.csv has '
    "the counts for every layer."
)
LABEL_TYPES = ("classes",)

_PAGE_INCHES, _LARGEST_INCHES = 7.5, 14
_MOST_CLASSES_WITH_COUNTS = 12
_SMALLEST_POINTS = 3


def takes(curve: Curve) -> bool:
    return not curve.is_baseline


def draw(
    figure: Figure, spec: recipe.Figure, rows: list[list[Curve]], scores: panels.Scores
) -> None:
    curves = [curve for row in rows for curve in row]
    classes = max(len(curve.design.classes) for curve in curves)
    with_counts = classes <= _MOST_CLASSES_WITH_COUNTS
    names = max(len(str(name)) for curve in curves for name in curve.design.classes)
    margin = 0.35 + 0.06 * min(names, 20)
    inches = min(_PAGE_INCHES, margin + 0.25 + (0.36 if with_counts else 0.12) * classes)
    matrices = [each for curve in curves for each in _matrices(curve, every_layer=True)]
    if len(matrices) > min(12, (_PAGE_INCHES // inches) ** 2):
        matrices = [each for curve in curves for each in _matrices(curve, every_layer=False)]
    across = min(len(matrices), max(int(_PAGE_INCHES // inches), ceil(sqrt(len(matrices)))))
    down = ceil(len(matrices) / across)
    inches = min(max(inches, 3 / across), _LARGEST_INCHES / across)
    figure.set_size_inches(1.1 + across * inches, 0.3 + down * (inches + 0.3))
    points = min(7, 60 * (inches - margin) / classes)
    for number, (curve, source, row, layer) in enumerate(matrices, 1):
        axes = figure.add_subplot(down, across, number)
        image = _draw_matrix(axes, source, row, points, with_counts=with_counts)
        axes.set_title(_title(curve, layer, curves, int(15 * inches)), fontsize=7)
        axes.set_xlabel("Predicted" if number > len(matrices) - across else "")
        axes.set_ylabel("" if (number - 1) % across else "Actual")
    bar = figure.colorbar(image, ax=figure.axes, shrink=0.7 / down**0.5, aspect=8 * inches)
    bar.set_label("Share of the actual class (%)")
    panels.describe(figure, curves, more="Numbers count tokens." * with_counts)


def _matrices(curve: Curve, *, every_layer: bool) -> list[tuple[Curve, Curve, int, str]]:
    """Its curve, the curve and row that it counts, and its name."""
    if not curve.by_layer:
        return [(curve, curve, 0, f"{curve.key['pooling']}, first seed")]
    if curve.layers == [0] and not curve.encoder:
        return [(curve, curve, 0, "")]
    layers = [(curve, curve, row, f"layer {k}") for row, k in enumerate(curve.layers)]
    if curve.best is None:
        return layers
    return [*(layers if every_layer else []), (curve, curve.best, 0, panels.CHOSEN)]


def _title(curve: Curve, layer: str, curves: list[Curve], width: int) -> str:
    design = (
        curve.design.name if len({c.design for c in curves if c.model == curve.model}) > 1 else ""
    )
    model = curve.model.replace(":", ", ").replace("+", " + ")
    window = curve.window if len({each.window for each in curves}) > 1 else ""
    details = ", ".join(filter(None, [design, window, layer]))
    return "\n".join(fill(text, width) for text in (model, details) if text)


def _draw_matrix(
    axes: Axes, curve: Curve, row: int, points: float, *, with_counts: bool
) -> AxesImage:
    names, counts = curve.design.classes.cast(str).to_list(), confusion(curve, row)
    shares = 100 * counts / counts.sum(axis=1, keepdims=True).clip(1)
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=100)
    for true, guess in np.ndindex(counts.shape) if with_counts else ():
        colour = "white" if shares[true, guess] > 55 else "black"
        text = f"{counts[true, guess]:,}"
        axes.text(guess, true, text, ha="center", va="center", color=colour, size=points)
    named = names if points >= _SMALLEST_POINTS else []
    crowded = not with_counts or max(map(len, names)) > 5
    axes.set_xticks(range(len(named)), named, rotation=90 * crowded)
    axes.set_yticks(range(len(named)), named)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0, labelsize=points)
    return image
