"""Searching a store for the tokens most like some given ones."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from embstore.probes.design.studied_corpus import StudiedCorpus
from embstore.probes.design.studied_models import select_vectors
from embstore.probes.distances.neighbours import Neighbours
from embstore.probes.distances.reading import model_values
from embstore.schemas.grid import Integers
from embstore.schemas.layers import Layer
from embstore.store.format.statistics import Floats
from embstore.store.read.array import read_ahead
from embstore.store.read.compared import frame_counts, require_warpable
from embstore.store.read.distances import Metric
from embstore.store.read.reader import Store
from embstore.store.read.sources import Layered
from embstore.store.read.views import Selection

_BATCH_VALUES = 2**22
_Batch = tuple[Integers, Floats, Integers | None]
"""Rows of the table, their (vector, layer, feature), and each one's frames unless pooled."""


def find_similar(
    store: Store,
    model: str,
    given: pl.DataFrame,
    tokens: pl.DataFrame,
    window: str,
    layers: Sequence[Layer],
    metric: Metric,
    *,
    top: int,
    apart: str = "token",
) -> pl.DataFrame:
    """`to, layer, rank, distance` and the `row` of `tokens`. Neighbours differ in `apart`."""
    selection = select_vectors(store, model, tokens, window, layers, "mean")
    queries = model_values(store, model, given, window, layers, metric)
    names = [StudiedCorpus(store).units(each, apart) for each in (given, tokens)]
    own = names[0].unique()
    mine, theirs = (e.replace_strict(own, range(len(own)), default=-1).to_numpy() for e in names)
    # Both the batch and its distances stay within the bound.
    size = max(1, _BATCH_VALUES // max(len(layers) * len(selection.feature_names), given.height))
    found = [Neighbours(vectors, counts, metric, top) for vectors, counts in queries]
    batches = _frames(store, selection, size) if metric == "dtw" else _means(selection, size)
    for rows, values, counts in batches:
        for vectors, nearest in zip(values.swapaxes(0, 1), found, strict=True):
            nearest.add(rows, vectors, counts, mine[:, None] != theirs[rows])
    return _table(given["token"], layers, found)


def _means(selection: Selection, size: int) -> Iterator[_Batch]:
    """In the store's order, so that no chunk is read for two batches."""
    pooled = Layered.of(selection.poolings, selection.placements, selection.layers)
    order, layers = selection.placements[0].starts.argsort(), np.arange(len(selection.layers))
    batches = (order[start : start + size] for start in range(0, len(order), size))
    return read_ahead(lambda rows: (rows, pooled.take(rows, layers).compute(), None), batches)


def _frames(store: Store, selection: Selection, size: int) -> Iterator[_Batch]:
    require_warpable(selection)
    scan = store.scan(
        selection.model,
        selection.tokens,
        selection.window.text,
        layers=selection.layers,
        batch_frames=int(frame_counts(selection).max(initial=size)),  # So no window is divided.
    )
    for batch in scan:
        rows = batch.row[batch.frame == 0]
        yield rows, batch.values, scan.counts[rows]


def _table(given: pl.Series, layers: Sequence[Layer], found: list[Neighbours]) -> pl.DataFrame:
    distances = np.stack([each.distances for each in found], axis=1)
    rows = np.stack([each.rows for each in found], axis=1)
    query, layer, rank = places = np.nonzero(np.isfinite(distances))
    return pl.DataFrame(
        {
            "to": given.gather(query),
            "layer": pl.Series(layers, strict=False).gather(layer),
            "rank": rank + 1,
            "distance": distances[places],
            "row": rows[places],
        }
    )
