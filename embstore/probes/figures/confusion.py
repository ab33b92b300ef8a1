"""A confusion matrix for each model, window and layer."""

from math import ceil
from textwrap import fill

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import confusion_matrix

from embstore.probes.curve import Curve
from embstore.schemas import recipe

LEGEND = (
    "Cells count the test tokens of all folds. Their shade is the share of the row, which is the "
    "true class."
)
LABEL_TYPES = ("classes",)

_WIDTH_INCHES = 7.5
_MOST_CLASSES_WITH_COUNTS = 15


def draw(figure: Figure, spec: recipe.Figure, rows: list[list[Curve]]) -> None:
    curves = [curve for row in rows for curve in row if not curve.is_baseline]
    panels = [(curve, row) for curve in curves for row in range(len(curve.predicted))]
    classes = max(len(curve.design.classes) for curve in curves)
    inches = min(_WIDTH_INCHES, 0.9 + 0.3 * classes)
    across = min(len(panels), int(_WIDTH_INCHES // inches))
    down = ceil(len(panels) / across)
    figure.set_size_inches(0.4 + across * inches, 0.3 + down * (inches + 0.25))
    for number, (curve, row) in enumerate(panels, 1):
        axes = figure.add_subplot(down, across, number)
        _draw_matrix(axes, curve, row)
        axes.set_title(_title(curve, row, curves), fontsize=7)
    figure.supxlabel("Predicted", fontsize=8)
    figure.supylabel("True", fontsize=8)


def _title(curve: Curve, row: int, curves: list[Curve]) -> str:
    """What tells the panel from the others."""
    same_model = [each for each in curves if each.model == curve.model]
    details = [
        f"layer {curve.rows[row]}" if len(curve.predicted) > 1 else "",
        curve.design.name if len({each.design for each in same_model}) > 1 else "",
        curve.window if len({each.window for each in same_model}) > 1 else "",
    ]
    model = fill(curve.model.replace(":", ", ").replace("+", " + "), 24)
    return "\n".join(filter(None, [model, ", ".join(filter(None, details))]))


def _draw_matrix(axes: Axes, curve: Curve, row: int) -> None:
    names, tested = curve.design.classes.cast(str).to_list(), curve.folds > 0
    places = range(len(names))
    guessed = curve.predicted[row, tested].astype(np.int64)
    counts = confusion_matrix(curve.design.targets[tested], guessed, labels=list(places))
    shares = counts / counts.sum(axis=1, keepdims=True)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for true, guess in np.ndindex(counts.shape) if len(names) <= _MOST_CLASSES_WITH_COUNTS else ():
        colour = "white" if shares[true, guess] > 0.55 else "black"
        axes.text(guess, true, f"{counts[true, guess]:,}", ha="center", va="center", color=colour)
    axes.set_xticks(places, names, rotation=90 if len(names) > 3 else 0)
    axes.set_yticks(places, names)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0, labelsize=7)
