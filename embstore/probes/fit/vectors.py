"""Pooled vectors, each read once for all the probes that use it and kept only while they do."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from sklearn.preprocessing import StandardScaler

from embstore.probes.design.folds import Mask
from embstore.probes.design.window_pairs import Windowed, distinct_spans, span_rows
from embstore.probes.estimators.contract import Matrix
from embstore.probes.fit.features import Features
from embstore.probes.fit.study_plan import Probe
from embstore.schemas.grid import Integers
from embstore.schemas.layers import Layer
from embstore.store.read.reader import Store

_Key = tuple[str, str, tuple[Layer, ...], str]


@dataclass(frozen=True)
class Vectors:
    """What a probe sees through one window."""

    features: "Features | _Normalised"
    spans: Integers
    """The span of each of the design's tokens. Those outside the window's rows have none."""
    defined: Mask
    """False for a token that is outside the window's rows, or that has an undefined value."""


class _Normalised:
    """Some of the spans, with each feature as a z-score among those of the same speaker."""

    def __init__(self, features: Features, spans: Integers, speakers: Integers) -> None:
        self.layer_groups = features.layer_groups
        self._features, self._spans, self._speakers = features, spans, speakers

    def values(self, layer: Layer) -> Matrix:
        values = self._features.values(layer)[self._spans]
        for speaker in np.unique(self._speakers):
            own = self._speakers == speaker
            values[own] = StandardScaler().fit_transform(values[own])
        return values


class VectorSource:
    def __init__(self, store: Store, probes: Sequence[Probe]) -> None:
        self._store = store
        self._windows: dict[_Key, list[Windowed]] = defaultdict(list)
        for probe in probes:
            for windowed in probe.pair.windows:
                self._windows[_key(probe, windowed)].append(windowed)
        self._uses_left = Counter({key: len(windows) for key, windows in self._windows.items()})
        self._held: dict[_Key, tuple[pl.DataFrame, Features]] = {}

    @staticmethod
    def order(probe: Probe) -> tuple[object, ...]:
        """Probes sorted by this hold few windows at a time."""
        windows = probe.pair.test, probe.pair.train
        return probe.model, *(windowed.window for windowed in windows)

    def take(self, probe: Probe, windowed: Windowed) -> Vectors:
        """Call this once for each window of each probe."""
        key = _key(probe, windowed)
        spans, features = self._held.pop(key) if key in self._held else self._pool(key)
        self._uses_left[key] -= 1
        if self._uses_left[key]:
            self._held[key] = spans, features
        positions = span_rows(windowed, spans)
        defined = windowed.rows & features.defined()[positions]
        if probe.design.experiment.normalise != "speaker":
            return Vectors(features, positions, defined)
        # Among the probe's own tokens, so that other experiments cannot change its result.
        own = _Normalised(features, positions[defined], probe.design.speakers[defined])
        return Vectors(own, np.cumsum(defined) - 1, defined)

    def _pool(self, key: _Key) -> tuple[pl.DataFrame, Features]:
        model, window, layers, statistic = key
        spans = distinct_spans(self._windows[key])
        return spans, Features(self._store, model, spans, window, layers, statistic)


def _key(probe: Probe, windowed: Windowed) -> _Key:
    statistic = probe.design.experiment.statistic
    return probe.model, windowed.window, tuple(probe.layers), statistic
