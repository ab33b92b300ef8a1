"""A projection's figure: a panel for each layer, with a dot for each token."""

from itertools import cycle
from math import ceil

import matplotlib
import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from embstore.probes.analysis.measuring import Measured
from embstore.probes.output.figures.panels import COLOURS

_MOST_ACROSS = 4
_MOST_NAMED = 60
_MOST_NUMBERED_CLASSES = 12


def draw_projection(figure: Figure, measured: Measured) -> None:
    count = len(measured.rows)
    rows = ceil(count / _MOST_ACROSS)
    columns = ceil(count / rows)
    figure.set_size_inches(max(3.6, 2.5 * columns), 2.5 * rows if count > 1 else 3.4)
    tables = measured.details["tokens"].partition_by("model", "layer")
    labels = tables[0]["label"]
    is_number = labels.dtype.is_numeric() and labels.n_unique() > _MOST_NUMBERED_CLASSES
    for place, (tokens, shares) in enumerate(zip(tables, measured.values, strict=True)):
        axes, (model, layer) = figure.add_subplot(rows, columns, place + 1), measured.rows[place]
        size = np.clip(1500 / tokens.height, 1, 12)
        dots = axes.scatter(tokens["x"], tokens["y"], size, alpha=0.6, lw=0, rasterized=True)
        if is_number:
            dots.set(array=labels, cmap="cividis")
        else:
            dots.set_facecolor(_name_classes(axes, tokens))
        is_alone = measured.sample.models[model] == [0] and len(measured.sample.models) > 1
        axes.set_title(model if is_alone else f"{model}, layer {layer}", size=8, wrap=True)
        if np.isnan(shares).all():  # Formants, as a vowel chart has them.
            axes.set(xlabel="F2 (Hz)", ylabel="F1 (Hz)")
            axes.invert_xaxis()
            axes.invert_yaxis()
        else:
            x, y = (f"PC{number} ({share:.0%})" for number, share in enumerate(shares, 1))
            axes.set(xlabel=x, ylabel=y, xticks=[], yticks=[])
            axes.set_aspect("equal", "datalim")
    if is_number:
        figure.colorbar(dots, ax=figure.axes, label=measured.spec.label, aspect=30)


def _name_classes(axes: Axes, tokens: pl.DataFrame) -> list[str]:
    """Write the commonest at their medians. Returns each token's colour."""
    classes = (
        tokens.group_by("label")
        .agg(pl.col("x", "y").median(), pl.len())
        .sort("len", "label", descending=[True, False])
    )
    shades = np.reshape(matplotlib.color_sequences["tab20"], (10, 2, 3)).swapaxes(0, 1)
    many = [matplotlib.colors.to_hex(tuple(each)) for each in shades.reshape(-1, 3)]
    palette = COLOURS if classes.height <= len(COLOURS) else many
    colours = dict(zip(classes["label"], cycle(palette)))
    for label, x, y, _ in classes.head(_MOST_NAMED).rows():
        box = {"boxstyle": "round,pad=0.15", "fc": "white", "ec": colours[label], "alpha": 0.85}
        axes.text(x, y, str(label), size=7, ha="center", va="center", bbox=box)
    return [colours[label] for label in tokens["label"]]
