"""What a probe or a baseline predicted. Every score is computed from this alone."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from embstore.probes.design.experiments import Design
from embstore.probes.design.folds import Split
from embstore.schemas.grid import Integers
from embstore.schemas.layers import Layer
from embstore.schemas.window import parse_pair

JOINT = "all baselines together"
"""The `model` of the joint baseline's curve."""

BY_TOKEN = ("predicted", "probability", "spreads")
BY_SPLIT = ("development_loss", "best_epoch", "converged")
"""The arrays of a curve that have a column for each token, and for each split."""


def spread(guesses: NDArray[np.floating], origin: float = 0) -> NDArray[np.float64]:
    """The root mean square of a fit's (..., token) guesses about its training mean, as (..., 1).

    The guesses must include other speakers than those of the test fold, which may have just one.
    """
    return np.sqrt(np.mean((guesses - origin) ** 2, axis=-1, keepdims=True, dtype=np.float64))


def _one_cell() -> NDArray[Any]:
    return np.ones((1, 1))


@dataclass(frozen=True, eq=False)
class Curve:
    """The predictions of one model or baseline, on one design and window, from all folds."""

    design: Design
    model: str
    encoder: str | None
    window: str
    layers: list[Layer]
    """Empty for a baseline or a chosen layer, which have one row of predictions."""
    splits: list[Split]
    predicted: NDArray[np.float64]
    """(row, token), in the terms of `design.targets`, and NaN where a token was not tested.

    A row is a layer's. A pooling draws on all layers at once, and has a row for each seed.
    """
    _: KW_ONLY
    probability: NDArray[np.float64] = field(default_factory=_one_cell)
    """(row, token): of the predicted class, or NaN."""
    spreads: NDArray[np.float64] = field(default_factory=_one_cell)
    """(row, token): for a number, the `spread` of the fit that predicted it."""
    development_loss: NDArray[np.float64] = field(default_factory=_one_cell)
    """(row, split), as are the next two. A layer's is that of a linear probe in inner folds."""
    best_epoch: Integers = field(default_factory=_one_cell)
    converged: NDArray[np.bool_] = field(default_factory=_one_cell)
    undefined: int = 0
    """How many tokens were left out for a vector with an undefined value."""
    chosen: Sequence[dict[str, object]] = ()
    """For each `layer` and `fold`, any settings that the classifier chose for itself."""

    best: Curve | None = None
    """Its predictions in the layer that each split's training speakers chose, of two or more."""
    besides: Mapping[str, Curve] = field(default_factory=dict)
    """By each joint baseline's name, what a linear probe predicts from it and such a layer."""
    picks: Sequence[Layer] = ()
    """On a curve that is another's `best` or among its `besides`, the layer of each split."""

    time_ms: float | None = None
    """For a step of a time course, its centre."""
    test_times_ms: Sequence[float] = ()
    """If the step was tested at all of these, `predicted` has a row for each layer and each."""
    frames: Integers | None = None
    """With `each_frame`, how many columns of `predicted` each token has."""

    pooling: str = ""
    seeds: Sequence[int] = ()
    members: Sequence[Curve] = ()
    """The poolings that it was chosen from, if it was."""
    attention: pl.DataFrame = field(default_factory=pl.DataFrame)
    """As `attention_table` gives it, on the curve that stands for a whole probe."""

    @property
    def beside(self) -> Curve | None:
        """The first of `besides`."""
        return next(iter(self.besides.values()), None)

    @property
    def is_baseline(self) -> bool:
        return not self.layers and not self.picks

    def is_baseline_of(self, other: Curve) -> bool:
        """A baseline that draws on a model names it as its `encoder`."""
        place = (self.design, self.window) == (other.design, other.window)
        return self.is_baseline and place and self.encoder in (None, other.model)

    @property
    def by_layer(self) -> bool:
        """Whether each row of `predicted` is a layer's."""
        return bool(self.layers) and not self.pooling

    @property
    def fits(self) -> int:
        rows = len(self.seeds or self.layers) * max(1, len(self.members))
        return rows * len(self.splits)

    @property
    def unconverged(self) -> int:
        """How many of its `fits` stopped at their cap."""
        return sum(int((each.converged == 0).sum()) for each in self.members or [self])

    @property
    def family(self) -> Sequence[Curve]:
        """Itself, and any curves that it was chosen from or that follow from it."""
        return [*self.poolings, *filter(None, [self.best]), *self.besides.values()]

    @property
    def poolings(self) -> list[Curve]:
        """Its members and then itself, unless there was only one to choose."""
        return [*self.members, self] if len(self.members) > 1 else [self]

    @property
    def choices(self) -> Integers:
        """(seed, split): the member with the lowest development loss."""
        return np.asarray(np.argmin([each.development_loss for each in self.members], axis=0))

    @property
    def row_keys(self) -> pl.DataFrame:
        """What names each row of `predicted` in a table."""
        layers = pl.DataFrame({"layer": self.rows}, {"layer": pl.String})
        keys = pl.DataFrame(self.key).join(layers, how="cross", maintain_order="right")
        if self.test_times_ms:
            times = pl.DataFrame({"test_time_ms": self.test_times_ms})
            return keys.join(times, how="cross", maintain_order="left_right")
        return keys.with_columns(seed=pl.Series(self.seeds)) if self.seeds else keys

    @property
    def rows(self) -> list[str | None]:
        """The layer of each row of `predicted`, as tables show it."""
        return [*map(str, self.layers)] if self.by_layer else [None] * len(self.predicted)

    @property
    def key(self) -> dict[str, Any]:
        key = {"experiment": self.design.name, "model": self.model, "window": self.window}
        if self.time_ms is not None:
            return key | {"time_ms": self.time_ms}
        return key | {"pooling": self.pooling} if self.pooling else key

    @property
    def owners(self) -> Integers:
        """The token of each column of `predicted`."""
        tokens = np.arange(self.design.tokens.height)
        return tokens if self.frames is None else tokens.repeat(self.frames)

    def for_each_frame(self, frames: Integers) -> Curve:
        """A baseline's, with each token's prediction for all its frames."""
        names = ("predicted", "spreads" if self.design.label_type == "number" else "probability")
        own: Any = dict.fromkeys(BY_TOKEN, _one_cell() * np.nan)
        own |= {name: getattr(self, name).repeat(frames, axis=1) for name in names}
        return replace(self, frames=frames, **own)

    @cached_property
    def folds(self) -> Integers:
        """The fold in which each token was tested, or 0."""
        folds = np.zeros(self.design.tokens.height, np.int64)
        for split in self.splits:
            folds[split.test] = split.fold
        return folds

    @cached_property
    def departures(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Numbers and their (layer, token) predictions, on a scale that all folds share.

        Holding out labels that go against the rest lowers a fit's intercept or steepens its slope,
        and either would pull a pooled correlation below zero. So both are measured from the fit's
        training mean, and predictions in units of their spread.
        """
        targets, origins = self.design.targets, np.full(self.design.tokens.height, np.nan)
        for split in self.splits:
            origins[split.test] = self.design.origin(split)
        # A constant guess differs from the mean by rounding alone.
        units = np.where(self.spreads > 1e-10 * targets.std(), self.spreads, np.inf)
        return (targets - origins)[self.owners], (self.predicted - origins[self.owners]) / units

    def predictions(self) -> pl.DataFrame:
        return pl.concat(self.prediction_rows())

    def prediction_rows(self) -> Iterator[pl.DataFrame]:
        """A table for each row. They share all columns but the layer and the prediction."""
        design, tested = self.design, (self.folds > 0)[self.owners]
        is_number = design.label_type == "number"
        # Whole and fractional ratings share one column of floats.
        labels = pl.Series(design.targets) if is_number else design.labels
        tokens = design.tokens.select(
            pl.Series("fold", self.folds), "token", "speaker", label=labels
        )[self.owners]
        if self.frames is not None:
            before = (self.frames.cumsum() - self.frames)[self.owners]
            tokens = tokens.with_columns(frame=np.arange(len(before)) - before)
        tokens = tokens.filter(tested)
        times = design.times(parse_pair(self.window)[1].part)[self.owners[tested]]
        keys, first = self.row_keys, np.zeros(tokens.height, np.int64)
        shared = keys.select(*self.key)[first]
        probabilities = np.broadcast_to(self.probability, self.predicted.shape)
        for row, predicted in enumerate(each[tested] for each in self.predicted):
            guesses = predicted if is_number else design.classes.gather(predicted.astype(np.int64))
            own = [
                pl.Series("predicted", guesses),
                pl.Series("probability", probabilities[row, tested], nan_to_null=True),
            ]
            named = keys.drop(*self.key)[first + row]
            yield pl.DataFrame([*shared, *named, *tokens, *own, *times])


@dataclass(frozen=True, eq=False)
class Course:
    """One probe's time course. All its steps have the same tokens and folds."""

    steps: list[Curve]
    generalised: list[Curve]
    """With `generalise`, each step's fits as tested at every step."""
