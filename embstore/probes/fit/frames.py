"""The frames of a probe's windows one by one, for time courses and `each_frame`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from sklearn.preprocessing import StandardScaler

from embstore.compute.devices import release_memory
from embstore.probes.estimators.contract import Matrix
from embstore.probes.fit.study_plan import Probe
from embstore.schemas.grid import Integers
from embstore.schemas.layers import Layer
from embstore.store.read.reader import Store

_BATCH_FRAMES = 2048


def frame_counts(probe: Probe) -> Integers:
    """For each of the design's tokens. One that no split uses has none."""
    counts = np.zeros(probe.design.tokens.height, np.int64)
    counts[probe.pair.test.rows] = probe.frames[0]["frames"]
    return counts


class FrameSource:
    """Some layers' frames, which are read anew by each loop over it."""

    def __init__(self, store: Store, probe: Probe, layers: Sequence[Layer]) -> None:
        windowed, self._design = probe.pair.test, probe.design
        self._tokens = np.flatnonzero(windowed.rows)
        self._scan = store.scan(
            probe.model, windowed.spans, windowed.window, layers=layers, batch_frames=_BATCH_FRAMES
        )
        self.features = self._scan.shape[2]

    def __iter__(self) -> Iterator[tuple[Matrix, Integers, Integers]]:
        """(frame, layer, feature), with each frame's token and its place in the window."""
        release_memory(collect=False)  # Each pass has new threads, and so a heap of its own.
        for batch in self._scan:
            values, tokens = batch.values, self._tokens[batch.row]
            if self._design.experiment.normalise == "speaker":
                for speaker, own, flat in self._by_speaker(values, tokens):
                    scaled = self._scalers[speaker].transform(flat)
                    values[own] = scaled.reshape(-1, *values.shape[1:])
            yield values, tokens, batch.frame

    def gathered(self, firsts: Integers, count: int) -> Matrix:
        """Of one layer, as `count` rows. Each token's frames start at its row in `firsts`."""
        frames = np.empty((count, self.features), np.float32)
        for values, tokens, places in self:
            frames[firsts[tokens] + places] = values[:, 0]
        return frames

    @cached_property
    def _scalers(self) -> dict[int, StandardScaler]:
        scalers: dict[int, StandardScaler] = defaultdict(StandardScaler)
        for batch in self._scan:
            for speaker, _, flat in self._by_speaker(batch.values, self._tokens[batch.row]):
                scalers[speaker].partial_fit(flat)
        return scalers

    def _by_speaker(
        self, values: Matrix, tokens: Integers
    ) -> Iterator[tuple[int, Integers, Matrix]]:
        speakers = self._design.speakers[tokens]
        for speaker in np.unique(speakers):
            own = np.flatnonzero(speakers == speaker)
            yield speaker, own, values[own].reshape(len(own), -1)
