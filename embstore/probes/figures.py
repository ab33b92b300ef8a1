"""Figures, fit for a paper and legible without colour."""

from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib
import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from embstore.probes.scores import over_folds

# Okabe and Ito's colours, which colour-blind readers tell apart.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_MARKERS = "os^Dv<P"
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # Journals refuse the default, Type 3.
    "text.parse_math": False,  # A name with dollar signs stays text.
}
_MAX_COLUMNS = 3


def draw_accuracy_by_layer(scores: pl.DataFrame, chance: float, stem: Path) -> None:
    """A panel for each model and a line for each window, saved as PNG and PDF."""
    panels = over_folds(scores, "accuracy").partition_by("model")
    columns = min(len(panels), _MAX_COLUMNS)
    rows = -(-len(panels) // columns)
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(max(4.6, 3.5 * columns), 0.5 + 2.8 * rows), layout="constrained")
        first = None
        for position, panel in enumerate(panels):
            axes = figure.add_subplot(rows, columns, position + 1, sharey=first)
            first = first or axes
            curves = panel.sort("layer", maintain_order=True).partition_by("window")
            for curve, colour, marker in zip(curves, cycle(_COLOURS), cycle(_MARKERS)):
                layer, mean, sd = curve["layer"], 100 * curve["mean"], 100 * curve["sd"]
                axes.plot(layer, mean, color=colour, marker=marker, ms=4, label=curve["window"][0])
                axes.fill_between(layer, mean - sd, mean + sd, color=colour, alpha=0.15, lw=0)
            axes.axhline(100 * chance, color="0.4", linestyle="--", lw=1, label="chance")
            axes.xaxis.set_major_locator(MaxNLocator(13, integer=True))
            axes.set(title=panel["model"][0], xlabel="Layer")
            if position % columns == 0:
                axes.set_ylabel("Accuracy (%) ± SD over folds")
        figure.suptitle(scores["experiment"][0])
        figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=5)
        figure.savefig(stem.with_suffix(".png"), dpi=200)
        figure.savefig(stem.with_suffix(".pdf"), metadata={"CreationDate": None})
