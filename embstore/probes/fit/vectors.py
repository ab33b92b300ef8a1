"""The vectors that probes are shown. A window is read once, for all the probes that use it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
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

    values: Callable[[Layer], Matrix]
    """A layer's, as (span, feature). Other probes' spans may be among them."""
    spans: Integers
    """The span of each of the design's tokens that is `defined`."""
    defined: Mask
    """False for a token that is outside the window's rows, or that has an undefined value."""


class VectorSource:
    """Keeps a window's vectors until the last of these probes has taken them."""

    def __init__(self, store: Store, probes: Sequence[Probe]) -> None:
        self._store = store
        self._windows: dict[_Key, list[Windowed]] = defaultdict(list)
        for probe in probes:
            for windowed in probe.pair.windows:
                self._windows[_key(probe, windowed)].append(windowed)
        self._uses_left = Counter({key: len(windows) for key, windows in self._windows.items()})
        self._held: dict[_Key, tuple[pl.DataFrame, Features]] = {}

    def take(self, probe: Probe) -> tuple[Vectors, Vectors]:
        """Those to train on and those to test on, which are one object for one window."""
        taken = [self._take(probe, windowed) for windowed in probe.pair.windows]
        return taken[0], taken[-1]

    def _take(self, probe: Probe, windowed: Windowed) -> Vectors:
        key = _key(probe, windowed)
        spans, features = self._held.pop(key) if key in self._held else self._pool(key)
        self._uses_left[key] -= 1
        if self._uses_left[key]:
            self._held[key] = spans, features
        rows = span_rows(windowed, spans)
        defined = windowed.rows & features.defined[rows]
        if probe.design.experiment.normalise != "speaker":
            return Vectors(features.values, rows, defined)

        def normalised(layer: Layer) -> Matrix:
            """Among the probe's own tokens, so that other experiments cannot change its result."""
            return _z_scores(features.values(layer)[rows[defined]], probe.design.speakers[defined])

        return Vectors(normalised, np.cumsum(defined) - 1, defined)

    def _pool(self, key: _Key) -> tuple[pl.DataFrame, Features]:
        model, window, layers, statistic = key
        spans = distinct_spans(self._windows[key])
        return spans, Features(self._store, model, spans, window, layers, statistic)


def _key(probe: Probe, windowed: Windowed) -> _Key:
    return probe.model, windowed.window, tuple(probe.layers), probe.design.experiment.statistic


def _z_scores(values: Matrix, speakers: Integers) -> Matrix:
    """In place, among each speaker's rows."""
    ends = np.unique(speakers, return_counts=True)[1].cumsum()
    for own in np.split(speakers.argsort(kind="stable"), ends[:-1]):
        values[own] = StandardScaler().fit_transform(values[own])
    return values
