"""What a fit is shown of a probe's vectors."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from sklearn.preprocessing import MinMaxScaler

from embstore.probes.design.folds import Split
from embstore.probes.estimators.gram import Gram
from embstore.probes.fit.vectors import Vectors
from embstore.schemas.grid import Integers
from embstore.schemas.layers import Layer


@dataclass
class Inputs:
    train: Vectors
    test: Vectors
    """The same object as `train` where the windows are the same."""
    min_max: bool
    device: str
    _latest: dict[Layer, Gram] = field(default_factory=dict)

    def vectors(
        self, layers: Sequence[Layer], split: Split
    ) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """(layer, token, feature) for training and for testing."""
        train, test = self.train.take(layers, split.train), self.test.take(layers, split.test)
        for seen, unseen in zip(train, test, strict=True) if self.min_max else ():
            scaler = MinMaxScaler().fit(seen)
            seen[:], unseen[:] = scaler.transform(seen), scaler.transform(unseen)
        return train, test

    def gram(self, layer: Layer, split: Split) -> tuple[Gram, Integers, Integers]:
        """With its rows for training and for testing. Unscaled, a layer's folds share one."""
        if self.min_max:
            both = np.concatenate(self.vectors([layer], split), axis=1)[0]
            train, test = np.split(np.arange(len(both)), [split.train.sum()])
            return Gram.of(both, self.device), train, test
        if layer not in self._latest:
            whole = self.train.features.values(layer)
            if self.test is not self.train:
                whole = np.concatenate([whole, self.test.features.values(layer)])
            self._latest = {layer: Gram.of(whole, self.device)}
        gram = self._latest[layer]
        first_test = len(gram.sums) - self.test.features.count
        return gram, self.train.spans[split.train], first_test + self.test.spans[split.test]
