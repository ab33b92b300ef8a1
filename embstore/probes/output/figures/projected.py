"""A projection's figure: a panel for each layer, with a dot for each token."""

from itertools import cycle, islice
from math import ceil
from typing import Any

import matplotlib
import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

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
    colours = _colours(labels)
    named = dict(sorted(islice(colours.items(), _MOST_NAMED)))
    for place, (tokens, shares) in enumerate(zip(tables, measured.values, strict=True)):
        axes, (model, layer) = figure.add_subplot(rows, columns, place + 1), measured.rows[place]
        size = np.clip(4000 / tokens.height, 1, 12)
        dots = axes.scatter(tokens["x"], tokens["y"], size, alpha=0.6, lw=0, rasterized=True)
        if is_number:
            dots.set(array=labels, cmap="cividis")
        else:
            dots.set_facecolor([colours[label] for label in tokens["label"]])
            _name_classes(axes, tokens, named)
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
    else:  # Names can hide each other.
        keys = [Line2D([], [], color=colour, marker="o", ms=4, lw=0) for colour in named.values()]
        across = int(1.6 * figure.get_figwidth())
        figure.legend(
            keys,
            map(str, named),
            loc="outside lower center",
            ncols=across,
            fontsize=7,
            handletextpad=0,
            columnspacing=0.8,
        )
        figure.set_figheight(figure.get_figheight() + 0.17 * ceil(len(named) / across))


def _colours(labels: pl.Series) -> dict[Any, str]:
    """The commonest class comes first."""
    classes = labels.value_counts().sort("count", "label", descending=[True, False])["label"]
    shades = matplotlib.color_sequences["tab20"]
    many = [matplotlib.colors.to_hex(each) for each in (*shades[::2], *shades[1::2])]
    return dict(zip(classes, cycle(COLOURS if len(classes) <= len(COLOURS) else many)))


def _name_classes(axes: Axes, tokens: pl.DataFrame, colours: dict[Any, str]) -> None:
    medians = tokens.group_by("label").agg(pl.col("x", "y").median()).sort("label")
    for label, x, y in medians.rows():
        if label in colours:
            box = {"boxstyle": "round,pad=0.15", "fc": "white", "ec": colours[label], "alpha": 0.8}
            axes.text(x, y, str(label), size=7, ha="center", va="center", bbox=box)
