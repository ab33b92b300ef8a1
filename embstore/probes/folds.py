"""Cross-validation folds that share no speaker."""

import numpy as np
import polars as pl
from sklearn.model_selection import StratifiedGroupKFold

from embstore.schemas.errors import InputError, counted
from embstore.schemas.grid import Integers

MIN_TOKENS_PER_FOLD = 2
"""Of each class, on average."""


def speaker_folds(labels: pl.Series, speakers: pl.Series, count: int, seed: int) -> Integers:
    """The fold, from 1, in which each token is tested. Each fold has every class."""
    table = pl.DataFrame({"label": labels, "speaker": speakers})
    require_enough(table, count)
    codes = table.select(pl.all().rank("dense")).to_numpy()
    splitter = StratifiedGroupKFold(count, shuffle=True, random_state=seed)
    folds = np.zeros(table.height, np.int64)
    for fold, (_, test) in enumerate(splitter.split(codes, codes[:, 0], codes[:, 1]), 1):
        if labels.gather(test).n_unique() < labels.n_unique():
            raise _too_few(table, count)
        folds[test] = fold
    return folds


def require_enough(table: pl.DataFrame, count: int) -> None:
    """`table` has `label` and `speaker`."""
    classes = _classes(table)
    scarce = (pl.col("speakers") < count) | (pl.col("tokens") < MIN_TOKENS_PER_FOLD * count)
    if classes.height < 2 or classes.filter(scarce).height:
        raise _too_few(table, count)


def _classes(table: pl.DataFrame) -> pl.DataFrame:
    sizes = table.group_by("label").agg(tokens=pl.len(), speakers=pl.col("speaker").n_unique())
    return sizes.sort("tokens", "label")


def _too_few(table: pl.DataFrame, count: int) -> InputError:
    classes = "".join(
        f"\n  {label}: {counted(tokens, 'token')} from {counted(speakers, 'speaker')}"
        for label, tokens, speakers in _classes(table).head(10).rows()
    )
    return InputError(
        f"Too few speakers or tokens for {count} folds that share no speaker. They take two or "
        f"more classes, each with at least {MIN_TOKENS_PER_FOLD * count} tokens from {count} "
        f"speakers, spread so that every fold has some. There are {counted(table.height, 'token')} "
        f"from {counted(table['speaker'].n_unique(), 'speaker')}{':' if classes else '.'}{classes}"
    )
