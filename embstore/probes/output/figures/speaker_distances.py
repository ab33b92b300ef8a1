"""Each speaker's distance from the reference by layer, and its correlation with a rating."""

from collections.abc import Mapping
from textwrap import fill

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from embstore.probes.distances.speakers import BASELINE, Comparison
from embstore.probes.output.figures.panels import COLOURS, head, label_layers
from embstore.schemas.layers import Layer

_GROUPS = ((True, "reference", "0.55"), (False, "others", COLOURS[0]))


def draw_distances(
    figure: Figure, comparison: Comparison, tables: Mapping[str, pl.DataFrame]
) -> None:
    models, rated = comparison.sample.models, tables.get("correlations.csv")
    shown = [each for each in models if rated is None or each != BASELINE] or [BASELINE]
    columns = 1 if rated is None else 3
    figure.set_size_inches(max(4.5, 3 * columns), 2.7 * len(shown))
    for model, panels in zip(
        shown, figure.subplots(len(shown), columns, squeeze=False), strict=True
    ):
        speakers = tables["speakers.csv"].filter(model=model)
        _speakers(panels[0], speakers, models[model])
        panels[0].set_title(fill(model, 36))
        if rated is not None:
            _correlations(panels[1], rated, model, models[model], str(comparison.label))
            _ratings(panels[2], speakers, rated.filter(model=model), str(comparison.label))
    bands = "" if rated is None else "Bands: 95% intervals over speakers."
    head(figure, comparison.basis, "Each thin line is a speaker.", bands)


def _places(table: pl.DataFrame, layers: list[Layer]) -> list[int]:
    return [list(map(str, layers)).index(str(layer)) for layer in table["layer"]]


def _speakers(axes: Axes, speakers: pl.DataFrame, layers: list[Layer]) -> None:
    marker = "o" if len(layers) == 1 else ""
    for is_reference, name, colour in _GROUPS:
        group = speakers.filter(reference=is_reference)
        for own in group.partition_by("speaker"):
            places = _places(own, layers)
            axes.plot(places, own["relative"], color=colour, lw=0.5, alpha=0.4, marker=marker, ms=3)
        if group.height:
            axes.plot([], color=colour, label=f"{name} ({group['speaker'].n_unique():,})")
    axes.axhline(1, color="0.2", lw=0.8)
    axes.set_ylabel("Relative distance")
    axes.legend(fontsize=7, loc="upper left")
    label_layers(axes, layers)


def _correlations(
    axes: Axes, rated: pl.DataFrame, model: str, layers: list[Layer], label: str
) -> None:
    for name, colour in {BASELINE: COLOURS[1], model: COLOURS[0]}.items():
        if (own := rated.filter(model=name)).height:
            r, low, high = own.select("r", "low", "high").to_numpy().T
            is_level = own.height == 1
            places = [-0.3, len(layers) - 0.7] if is_level else _places(own, layers)
            marker = "" if is_level else "o"
            axes.plot(
                places, np.resize(r, len(places)), color=colour, marker=marker, ms=3, label=name
            )
            axes.fill_between(places, low, high, color=colour, alpha=0.15, lw=0)
    axes.axhline(0, color="0.2", lw=0.8)
    axes.set_ylabel(fill(f"Pearson's r with {label}", 36))
    axes.legend(fontsize=7, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, borderpad=0)
    label_layers(axes, layers)


def _ratings(axes: Axes, speakers: pl.DataFrame, rated: pl.DataFrame, label: str) -> None:
    best = rated["layer"][int(rated["r"].abs().arg_max() or 0)]
    own = speakers.filter(layer=best).drop_nulls("rating")
    axes.scatter(own["relative"], own["rating"], s=10, color=COLOURS[0], alpha=0.8, lw=0)
    axes.set(xlabel="Relative distance", ylabel=fill(f"Speaker's mean {label}", 36))
    axes.set_title(f"Layer {best}" + ", the strongest" * (rated.height > 1))
