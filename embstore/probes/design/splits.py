"""Training, development and test sets that share no speaker."""

from dataclasses import replace

import numpy as np
import polars as pl

from embstore.probes.design.folds import Split, make_splits
from embstore.probes.recipes.recipe import Folds
from embstore.schemas.errors import InputError, counted, listing

COLUMN = "split"

_ROLES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "devel", "development", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_IGNORE = "To have sets made instead, give --folds N, or in a recipe folds.given = false."


def is_given(tokens: pl.DataFrame, folds: Folds) -> bool:
    """A column with one value divides nothing, and no column holds out `folds.unseen`."""
    column = _column(tokens)
    return folds.given and not folds.unseen and column is not None and column.n_unique() > 1


def _column(tokens: pl.DataFrame) -> pl.Series | None:
    return next((each for each in tokens if each.name.lower() == COLUMN), None)


def design_splits(
    tokens: pl.DataFrame, strata: pl.Series, folds: Folds, seed: int, *, developed: bool
) -> list[Split]:
    """The corpus's own sets, or else folds. If `developed`, none lacks development tokens."""
    if is_given(tokens, folds):
        return [_given(tokens, strata, folds, seed, developed)]
    splits = make_splits(tokens, strata, folds, seed)
    if not developed:
        return splits
    fold_of = np.sum([split.fold * split.test for split in splits], axis=0)
    return [_holding_out(split, fold_of == split.fold % folds.count + 1) for split in splits]


def _holding_out(split: Split, held: np.ndarray) -> Split:
    return replace(split, train=split.train & ~held, development=split.train & held)


def _given(
    tokens: pl.DataFrame, strata: pl.Series, folds: Folds, seed: int, developed: bool
) -> Split:
    roles = _roles(tokens, folds.by)
    train, development, test = ((roles == each).to_numpy() for each in ("train", "dev", "test"))
    split = Split(1, train | development, test)
    if not development.any():
        if not developed:
            return split
        development = train.copy()
        inner = make_splits(tokens.filter(train), strata.filter(train), folds, seed)
        development[train] = inner[0].test
    return _holding_out(split, development)


def _roles(tokens: pl.DataFrame, unit: str) -> pl.Series:
    column = _column(tokens)
    assert column is not None
    names = column.cast(pl.String).str.strip_chars().str.to_lowercase()
    roles = names.replace_strict(_ROLES, default=None, return_dtype=pl.String)
    if (unknown := tokens.filter(roles.is_null())).height:
        value = unknown[column.name][0]
        raise InputError(
            f'The "{COLUMN}" column is not train, dev or test for '
            f"{counted(unknown.height, 'token')}: {listing(unknown['token'])}. The first has "
            f"""{"no value" if value is None else f'"{value}"'}. {_IGNORE}"""
        )
    if absent := [role for role in ("train", "test") if role not in roles]:
        raise InputError(f'No token has {absent[0]} in the "{COLUMN}" column. {_IGNORE}')
    sets = pl.DataFrame({"unit": tokens[unit], "role": roles}).unique().sort(pl.all())
    shared = sets.filter(pl.len().over("unit") > 1).group_by("unit", maintain_order=True)
    if found := [f"{name} ({', '.join(own)})" for name, own in shared.agg("role").rows()]:
        raise InputError(
            f'The "{COLUMN}" column puts {counted(len(found), unit)} in more than one set: '
            f"{listing(found)}. A probe could score by recognising them. "
            f"Give each {unit} one set. {_IGNORE}"
        )
    return roles
