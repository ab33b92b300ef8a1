"""A model on disk, to be applied to other tokens."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from embstore.probes.coding.coder import Blend
from embstore.probes.coding.training import Training
from embstore.probes.coding.views import Views
from embstore.probes.design.sampling import lottery
from embstore.probes.estimators.contract import Floats, Matrix
from embstore.probes.estimators.saving import Saved

FOLDER = "coder"

_USUAL = 0.95
"""The share of held-out tokens that lie within the usual distance of those learnt from."""
_MOST_STRANGE = 0.25
_MOST_SHIFT = 0.3
"""Of the tokens' centre, in standard deviations of the features, as a root mean square."""


@dataclass(frozen=True)
class SavedCoder(Saved):
    """It holds no token's vector or name."""

    label: str
    classes: list[Any] | None
    views: Views
    model: Blend
    shares: Floats
    usual_distance: float
    learnt: NDArray[np.uint64]
    """Digests of the ids of the tokens that it learnt from."""

    @classmethod
    def of(cls, label: str, views: Views, training: Training, ids: pl.Series) -> Self:
        distances = [
            np.square(model.placed(training.examples.inputs[split.test])).sum(axis=1)
            for split, model in zip(training.splits, training.models, strict=False)
        ]
        classes = None if training.classes is None else training.classes.to_list()
        usual = float(np.quantile(np.hstack(distances), _USUAL))
        learnt = np.sort(lottery(ids.gather(training.rows), 0).to_numpy())
        return cls(label, classes, views, training.models[-1], training.shares, usual, learnt)

    def has_learnt(self, ids: pl.Series) -> pl.Series:
        return pl.Series(np.isin(lottery(ids, 0).to_numpy(), self.learnt))

    def strangeness(self, vectors: Matrix) -> str | None:
        """A caution, if this random draw of new tokens is unlike what it learnt from."""
        placed = self.model.placed(vectors)
        count, distances = len(placed), np.square(placed).sum(axis=1)
        strange = (distances > self.usual_distance).mean()
        # From products of different tokens alone, so that a small draw's noise is no shift.
        across = np.square(placed.sum(axis=0)).sum() - distances.sum()
        shift = np.sqrt(max(0, across) / max(1, count * (count - 1)))
        if strange <= _MOST_STRANGE and shift <= _MOST_SHIFT:
            return None
        return (
            f"These tokens are unlike those that the model learnt from. Their centre lies "
            f"{shift:.2f} standard deviations away, and {strange:.0%} of them lie further out than "
            f"{1 - _USUAL:.0%} of new speakers' tokens did. Its accuracy and its probabilities may "
            "not hold here. Code a random sheet of them, and learn from that."
        )


def load(folder: Path) -> SavedCoder:
    """From a coding's folder, or from the model's own."""
    return SavedCoder.load(folder / FOLDER if (folder / FOLDER).is_dir() else folder)
