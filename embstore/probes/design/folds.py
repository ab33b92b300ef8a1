"""Cross-validation folds that share no unit: no speaker, unless `folds.by` names another column."""

import warnings
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedGroupKFold

from embstore.probes.recipes.recipe import Folds
from embstore.schemas.errors import InputError, counted
from embstore.schemas.grid import Integers

Mask = NDArray[np.bool_]
Targets = NDArray[np.int64 | np.float64]
"""Classes, numbered from 0, or numbers."""

MIN_TOKENS_PER_FOLD = 2
"""Of each class, on average."""
_REMEDIES = {
    "speaker": " To test on more speech of the same speakers, give --folds-by recording or "
    "--folds-by utterance.",
    "recording": " To test within the same recordings, give --folds-by utterance.",
}


class TooLittleData(InputError):
    """An experiment cannot run on this corpus. Others of its study may."""


@dataclass(frozen=True)
class Split:
    """The tokens of one fit. No token is tested in two splits."""

    fold: int
    train: Mask
    test: Mask
    development: Mask = field(default_factory=lambda: np.zeros(0, bool))
    """Neither trained nor tested on, for a probe that stops early. By default no token is."""

    def __post_init__(self) -> None:
        if not len(self.development):
            object.__setattr__(self, "development", np.zeros_like(self.train))

    @property
    def seen(self) -> Mask:
        return self.train | self.development

    def within(self, train: Mask, test: Mask) -> Self:
        """The same split, with only these tokens to learn from and to test on."""
        return type(self)(self.fold, self.train & train, self.test & test, self.development & train)

    def of(self, kept: Mask) -> Self:
        """The same split, for a table that has only these tokens."""
        return type(self)(self.fold, self.train[kept], self.test[kept], self.development[kept])


def make_splits(tokens: pl.DataFrame, strata: pl.Series, folds: Folds, seed: int) -> list[Split]:
    """A split for each group of units, or for each such group and group of `unseen` values.

    Crossing the groups takes more fits than pairing them off, but tests every token.
    """
    numbers = range(1, folds.count + 1)
    own = _groups(strata, tokens[folds.by], folds.count, seed)
    splits = [Split(fold, own != fold, own == fold) for fold in numbers]
    if folds.unseen is None:
        return splits
    others = _groups(strata, tokens[folds.unseen], folds.count, seed)
    return [split.within(others != group, others == group) for split in splits for group in numbers]


def inner_splits(
    units: Integers,
    labels: NDArray[np.integer | np.floating],
    count: int = 3,
    unseen: Integers | None = None,
) -> list[Split]:
    """Splits of a fit's training tokens, for it to tune itself as it will be tested."""
    own = _dealt(units, labels, count)
    splits = [Split(fold + 1, own != fold, own == fold) for fold in range(count)]
    if unseen is not None:
        others = _dealt(unseen, labels, 2)
        crossed = [s.within(others != half, others == half) for s in splits for half in (0, 1)]
        splits = crossed if any(s.train.any() and s.test.any() for s in crossed) else splits
    return [split for split in splits if split.train.any() and split.test.any()]


def _dealt(values: Integers, labels: NDArray[np.integer | np.floating], count: int) -> Integers:
    """A group for each token. Values, such as speakers, are dealt round in order of mean label.

    If all tokens have one value, the tokens themselves are dealt.
    """
    codes = np.unique(values, return_inverse=True)[1]
    codes = codes if codes.any() else np.arange(len(values))
    means = np.bincount(codes, labels) / np.bincount(codes)
    return np.asarray(means.argsort(kind="stable").argsort()[codes] % count)


def usable_splits(
    splits: list[Split], classes: pl.Series, units: pl.Series, count: int, developed: bool
) -> list[Split]:
    """The splits that test something. Each must train on every class, and each fold test it."""
    folds = {split.fold for split in splits}
    splits = [split for split in splits if split.test.any()]
    tested = _tested_by_fold(splits)
    sets = [*tested, *(split.train for split in splits)]
    if (
        len(tested) < len(folds)
        or any(classes.filter(rows).n_unique() < classes.n_unique() for rows in sets)
        or (developed and not all(split.development.any() for split in splits))
    ):
        raise too_few(classes, units, count)
    return splits


def require_enough(classes: pl.Series, units: pl.Series, count: int, fewest: int = 2) -> None:
    if len(_plentiful(classes, units, count)) < fewest:
        raise too_few(classes, units, count)


def rare_classes(
    splits: list[Split], classes: pl.Series, units: pl.Series, count: int
) -> list[object]:
    """Those that are too small, or that a fold cannot test or a fit cannot learn."""
    splits = [split for split in splits if split.test.any()]
    usable = set(_plentiful(classes, units, count))
    for rows in (*_tested_by_fold(splits), *(split.train for split in splits)):
        usable &= set(classes.filter(rows).unique())
    return [each for each in classes.unique().sort() if each not in usable]


def too_few(classes: pl.Series, units: pl.Series, count: int) -> TooLittleData:
    unit = units.name
    return TooLittleData(
        f"Too few {unit}s or tokens for {count} folds that share no {unit}. Each of two or more "
        f"classes needs {MIN_TOKENS_PER_FOLD * count} tokens from {count} {unit}s, and some on "
        f"both sides of every fold. There are {describe_sizes(classes, units)}."
        + _REMEDIES.get(unit, "")
    )


def describe_sizes(classes: pl.Series, units: pl.Series) -> str:
    def size(tokens: int, count: int) -> str:
        return f"{counted(tokens, 'token')} from {counted(count, units.name)}"

    kind = f"{classes.name} = " if classes.dtype == pl.Boolean else ""
    rarest = _sizes(classes, units).head(10).rows()
    each = "; ".join(f"{kind}{name}: {size(*counts)}" for name, *counts in rarest)
    return size(len(classes), units.n_unique()) + (f" ({each})" if each else "")


def _tested_by_fold(splits: list[Split]) -> list[Mask]:
    return [
        np.any([split.test for split in splits if split.fold == fold], axis=0)
        for fold in {split.fold for split in splits}
    ]


def _plentiful(classes: pl.Series, units: pl.Series, count: int) -> pl.Series:
    enough = (pl.col("units") >= count) & (pl.col("tokens") >= MIN_TOKENS_PER_FOLD * count)
    return _sizes(classes, units).filter(enough)["label"]


def _sizes(classes: pl.Series, units: pl.Series) -> pl.DataFrame:
    table = pl.DataFrame({"label": classes, "unit": units})
    sizes = table.group_by("label").agg(tokens=pl.len(), units=pl.col("unit").n_unique())
    return sizes.sort("tokens", "label")


def _groups(strata: pl.Series, values: pl.Series, count: int, seed: int) -> Integers:
    """A group, from 1, for each token, such that tokens with one value are in one group."""
    if values.n_unique() < count:
        raise TooLittleData(
            f"{count} folds that share no {values.name} need {count} of them, and the "
            f"{counted(len(values), 'token')} have {values.n_unique()}."
            + _REMEDIES.get(values.name, "")
        )
    stratum, value = (each.rank("dense").fill_null(0).to_numpy() for each in (strata, values))
    if np.bincount(stratum).max() < count:  # scikit-learn refuses strata that are all this small.
        stratum = np.zeros_like(stratum)
    groups = np.zeros(len(values), np.int64)
    splitter = StratifiedGroupKFold(count, shuffle=True, random_state=seed)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")  # usable_splits decides.
        for group, (_, members) in enumerate(splitter.split(stratum, stratum, value), 1):
            groups[members] = group
    return groups
