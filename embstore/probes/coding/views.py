"""What the model sees of a token: each window's thirds and its surroundings, in every layer."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl
from scipy import sparse

from embstore.probes.design.studied_models import probed_layers
from embstore.probes.design.window_pairs import spans_of
from embstore.probes.estimators.contract import Matrix
from embstore.probes.estimators.saving import Saved
from embstore.schemas.errors import InputError, listing
from embstore.schemas.grid import SAMPLE_RATE, Integers
from embstore.schemas.layers import Layer, Layers, parse_layers
from embstore.schemas.manifest import FeatureSet
from embstore.store.read.array import read_ahead, runs
from embstore.store.read.reader import Store
from embstore.store.read.sources import FrameRows, Layered
from embstore.store.read.views import Selection, require_one_grid

STRETCHES = ("before", "first third", "middle third", "last third", "after")
SURROUNDINGS_MS = 40

_BATCH_BYTES = 8 * 2**20


@dataclass(frozen=True)
class Views(Saved):
    """A vector runs over windows, stretches, layers and features, in that order."""

    model: str
    identity: str
    """Of the weights, the preprocessing, and what the model heard of an utterance."""
    windows: list[str]
    layers: list[Layer]
    features: int

    @classmethod
    def of(
        cls, store: Store, model: str | None, windows: Sequence[str], layers: Layers | None = None
    ) -> Self:
        """By default of the store's first trained encoder."""
        if model is None and not store.models:
            raise InputError("The store has no features yet. Add some with embstore ingest.")
        lead = store.sets(model or [*store.trained_models, *store.models][0])[0]
        if lead.has_gaps:
            raise InputError(f"{lead.name} is undefined in some frames. Choose another --model.")
        chosen = probed_layers(store, lead.name, None if layers is None else parse_layers(layers))
        own = next((each for each in store.sets(lead.name) if chosen[0] in each.layers), lead)
        return cls(lead.name, _identity(lead), list(dict.fromkeys(windows)), chosen, own.features)

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.windows) * len(STRETCHES), len(self.layers), self.features

    def within(self, store: Store) -> Self:
        """The same views, under this store's name for the same model."""
        for name in store.models:
            if _identity(store.sets(name)[0]) == self.identity:
                return replace(self, model=name)
        raise InputError(
            f"The saved model learnt from {self.model}, and none of this store's encoders "
            f"({listing(store.models)}) has the same weights and preprocessing. Ingest the corpus "
            "with that one, or code some of its tokens."
        )

    def vectors(self, store: Store, tokens: pl.DataFrame) -> Matrix:
        """(token, feature)"""
        vectors = np.empty((tokens.height, len(self.windows), len(STRETCHES), *self.shape[1:]), "f")
        for number in range(len(self.windows)):
            for rows, values in self.batches(store, tokens, number, lambda values: values):
                vectors[rows, number] = values
        return vectors.reshape(tokens.height, np.prod(self.shape))

    def batches[Result](
        self, store: Store, tokens: pl.DataFrame, window: int, then: Callable[[Matrix], Result]
    ) -> Iterator[tuple[Integers, Result]]:
        """Some rows at a time, with `then` of their (token, stretch, layer, feature) means."""
        text = self.windows[window]
        selection = store.select(self.model, spans_of(tokens, text), text, layers=self.layers)
        require_one_grid(selection.placements, self.layers)
        lead = selection.placements[0]
        counts, (before, after) = lead.frames.count, _surroundings(store, selection)
        order, lengths = np.argsort(lead.starts, kind="stable"), before + counts + after

        def read(run: slice) -> tuple[Integers, Result]:
            rows = order[run]
            owner = np.arange(len(rows)).repeat(lengths[rows])
            token = rows[owner]
            frame = np.arange(len(owner)) - np.searchsorted(owner, owner) - before[token]
            # Tokens that lie close together share frames, which are read once.
            _, first, place = np.unique(
                lead.starts[token] + frame, return_index=True, return_inverse=True
            )
            shares = _shares(frame, before[token], counts[token], after[token])
            stretch, column = shares.nonzero()
            cells = len(STRETCHES) * owner[column] + stretch, place[column]
            means = sparse.csr_array((shares[stretch, column], cells), dtype=np.float32)
            places = selection.placements
            parts = [FrameRows(each.array, (each.starts[token] + frame)[first]) for each in places]
            values = Layered.of(parts, places, self.layers).compute()
            pooled = means @ values.reshape(len(values), -1)
            return rows, then(pooled.reshape(len(rows), len(STRETCHES), *self.shape[1:]))

        frames = max(1, _BATCH_BYTES // (4 * len(self.layers) * self.features))
        return read_ahead(read, runs(lengths[order], frames))


def _identity(feature_set: FeatureSet) -> str:
    return f"{feature_set.model.identity} {feature_set.context} {feature_set.padded_to}"


def _surroundings(store: Store, selection: Selection) -> tuple[Integers, Integers]:
    """How many frames there are to take before and after each window. A clip has none."""
    lead = selection.placements[0]
    feature_set, frames = lead.array.feature_set, lead.frames
    if feature_set.context != "utterance":
        return 0 * frames.count, 0 * frames.count
    index = store.index(feature_set)
    totals = selection.tokens["utterance"].replace_strict(index["utterance"], index["frames"])
    reach = max(1, round(SURROUNDINGS_MS * SAMPLE_RATE / 1000 / feature_set.grid.hop))
    left = totals.cast(pl.Int64).to_numpy() - frames.first - frames.count
    return np.minimum(frames.first, reach), np.minimum(left, reach)


def _shares(frame: Integers, before: Integers, count: Integers, after: Integers) -> Matrix:
    """(stretch, frame): each frame's weight in each mean. Thirds share the frames that they cut.

    At an utterance's edge, the window's outermost frame stands for its surroundings.
    """
    inner = [count * third / 3 for third in range(4)]
    lows = np.array([-before, *inner[:3], count - (after == 0)])
    highs = np.array([1 * (before == 0), *inner[1:], count + after])
    overlaps = np.minimum(frame + 1, highs) - np.maximum(frame, lows)
    return np.asarray(overlaps.clip(0) / (highs - lows), np.float32)
