"""The best layer or pooling, by its loss on speakers who were neither fitted nor tested.

The choice is made anew in each split, since one split's held-out speakers are tested in another.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from embstore.probes.fit.curve import BY_SPLIT, BY_TOKEN, Curve

BEST = "best on development"


def best_of(members: Sequence[Curve]) -> Curve:
    """Of the curves of several poolings, each split's and seed's best."""
    pooling = BEST if len(members) > 1 else members[0].pooling
    return replace(_least_loss(members), pooling=pooling, members=members)


def best_layer(curve: Curve, name: str) -> Curve:
    """A curve of one row, with each split's predictions from its own best layer."""
    layers = [
        replace(curve, **{each: getattr(curve, each)[row, None] for each in BY_TOKEN + BY_SPLIT})
        for row in range(len(curve.layers))
    ]
    picks = [curve.layers[row] for row in curve.development_loss.argmin(axis=0)]
    best = replace(_least_loss(layers), model=name, layers=[], picks=picks)
    return replace(best, chosen=(), undefined=0)


def leaders(curves: Iterable[Curve]) -> list[Curve]:
    """The one curve that stands for each probe with learned poolings."""
    return [curve for curve in curves if curve.members]


def _least_loss(curves: Sequence[Curve]) -> Curve:
    by_split = np.argmin([each.development_loss for each in curves], axis=0)
    by_token = np.zeros(curves[0].predicted.shape, np.int64)
    for split, choice in zip(curves[0].splits, by_split.T, strict=True):
        by_token[:, split.test[curves[0].owners]] = choice[:, None]
    taken: dict[str, Any] = {
        name: np.select(
            [choice == n for n in range(len(curves))], [getattr(c, name) for c in curves], False
        )
        for names, choice in ((BY_TOKEN, by_token), (BY_SPLIT, by_split))
        for name in names
    }
    return replace(curves[0], **taken)
