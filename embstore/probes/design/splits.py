"""An experiment's training, development and test sets: the corpus's own, or else folds."""

from dataclasses import replace

import numpy as np
import polars as pl

from embstore.inputs.sql import holds
from embstore.probes.design.folds import Split, make_splits, require_enough
from embstore.probes.design.labels import as_classes, is_missing
from embstore.probes.recipes.recipe import Experiment, Folds, LabelType
from embstore.schemas.errors import InputError, counted, listing

COLUMN = "split"

_ROLES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "devel", "development", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_IGNORE = "To have sets made instead, give --folds N, or in a recipe folds.given = false."


def is_given(tokens: pl.DataFrame, folds: Folds) -> bool:
    """Whether to follow a `split` column. It needs two values, and cannot hold out `unseen`."""
    column = _column(tokens)
    return folds.given and not folds.unseen and column is not None and column.n_unique() > 1


def _column(tokens: pl.DataFrame) -> pl.Series | None:
    return next((each for each in tokens if each.name.lower() == COLUMN), None)


def experiment_splits(
    tokens: pl.DataFrame, units: pl.Series, experiment: Experiment, label_type: LabelType, seed: int
) -> list[Split]:
    """Of those tokens that have its label. All of them shape the folds, which labels thus share."""
    folds, labels = experiment.folds, tokens[experiment.label]
    labelled = tokens.select(~is_missing(labels)).to_series().to_numpy()
    train, test = (holds(tokens, each).to_numpy() for each in (experiment.train, experiment.test))
    classes, fewest = as_classes(labels, label_type), 2 if label_type == "classes" else 1
    for rows in (train & labelled, test & labelled):
        require_enough(classes.filter(rows), units.filter(rows), folds.count, fewest)
    strata = _levels(tokens, experiment, label_type) * 4 + pl.Series(2 * train + test)
    # Only poolings stop early, and so need development tokens.
    tokens, developed = tokens.with_columns(units), bool(experiment.poolings)
    if is_given(tokens, folds):
        splits = [_given(tokens, strata, folds, seed, developed)]
    else:
        splits = make_splits(tokens, strata, folds, seed)
        if developed:
            fold_of = np.sum([split.fold * split.test for split in splits], axis=0)
            splits = [_holding_out(s, fold_of == s.fold % folds.count + 1) for s in splits]
    last = folds.only or folds.count
    return [split.within(train, test).of(labelled) for split in splits if split.fold <= last]


def _levels(tokens: pl.DataFrame, experiment: Experiment, label_type: LabelType) -> pl.Series:
    """What folds are stratified by: the class, or the quarter that a number falls in.

    These are the true labels', so that a control has the folds of what it controls. Of several
    labels, the number is a token's mean percentile in them.
    """
    labels = tokens[experiment.label]
    if len(experiment.all_labels) > 1:
        known = (pl.when(~is_missing(tokens[c])).then(c) for c in sorted(experiment.all_labels))
        labels = tokens.select(pl.mean_horizontal(c.rank() / c.count() for c in known)).to_series()
    elif label_type == "classes":
        return labels.rank("dense").cast(pl.Int64)
    return (labels.rank("min") * 4 // len(labels)).cast(pl.Int64)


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
