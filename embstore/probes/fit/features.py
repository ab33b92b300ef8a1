"""A vector for each span and layer: a statistic of its frames, or all of them in a row."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from embstore.probes.design.folds import Mask
from embstore.probes.design.studied_models import is_acoustic, members
from embstore.probes.estimators.contract import Matrix
from embstore.schemas.errors import InputError
from embstore.schemas.layers import Layer
from embstore.store.read.reader import Store
from embstore.store.read.views import Selection


class Features:
    """Of a model or of a join. Frames in a row take gigabytes, so are read only when asked for."""

    def __init__(
        self,
        store: Store,
        model: str,
        spans: pl.DataFrame,
        window: str,
        layers: Sequence[Layer],
        statistic: str,
    ) -> None:
        self.defined: Mask = np.ones(spans.height, bool)
        """Whether each span has every value, which one of formants may not."""
        self._members: list[dict[Layer, Matrix | Selection]] = []
        for name in members(store, model):
            own: dict[Layer, Matrix | Selection] = {}
            for selection in selections(store, name, spans, window, layers, statistic):
                if selection.statistic == "frames":
                    own[selection.layers[0]] = selection
                    continue
                pooled = selection.view().to_numpy()
                own.update(zip(selection.layers, pooled.swapaxes(0, 1), strict=True))
                if store.sets(name)[0].has_gaps:
                    self.defined &= ~np.isnan(pooled).any(axis=(1, 2))
            self._members.append(dict.fromkeys(layers, own[0]) if is_acoustic(store, name) else own)

    def values(self, layer: Layer) -> Matrix:
        """(span, feature)"""
        held = (member[layer] for member in self._members)
        parts = [_in_a_row(each) if isinstance(each, Selection) else each for each in held]
        return np.hstack(parts) if len(parts) > 1 else parts[0]


def selections(
    store: Store,
    name: str,
    spans: pl.DataFrame,
    window: str,
    layers: Sequence[Layer],
    statistic: str,
) -> list[Selection]:
    """What to read of one model. This reads no features, but refuses a window that has none."""
    own: Sequence[Layer] = [0] if is_acoustic(store, name) else layers
    if statistic == "frames" and store.sets(name)[0].has_gaps:
        statistic = "mean"  # Undefined frames would leave vectors of unlike lengths.
    groups = [[k] for k in own] if statistic == "frames" else store.layer_groups(name, own)
    found = [store.select(name, spans, window, layers=g, statistic=statistic) for g in groups]
    for counts in (each.placements[0].frames.count for each in found):
        if statistic == "frames" and np.ptp(counts):
            raise InputError(
                f"To be laid in a row, every token needs equally many frames, and {window} has "
                f"{counts.min()} to {counts.max()} in {name}. Use clips padded to one length, as "
                "in MODEL:clips2000, and leave out longer tokens."
            )
    return found


def _in_a_row(selection: Selection) -> Matrix:
    view = selection.view()
    values = np.empty(view.shape, np.float32)
    # Chunk by chunk, since `compute` would hold all of them beside their concatenation.
    view.data.store(values, scheduler="synchronous")
    return values.reshape(len(values), -1)
