"""What can be predicted without a speech model, on the probe's own tokens and folds."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from embstore.probes.design.experiments import Design
from embstore.probes.design.folds import Split
from embstore.probes.design.sides import Side, View, whole_durations
from embstore.probes.estimators.fit import Targets
from embstore.probes.estimators.joint import Covariates, Joint
from embstore.probes.fit.curve import Curve, spread
from embstore.schemas.window import Window

CONSTANT = {"classes": "majority class", "number": "mean label"}
DURATION = "duration alone"
JOINT = "all baselines together"

_USUAL_COLUMNS = {
    "word": "word",
    "previous": "preceding context",
    "following": "following context",
    "sample_rate": "sample rate",
}
_MAX_NUMERIC_LEVELS = 12
_SHORTEST_SECONDS = 0.001

_Guesser = Callable[[Split], Targets]
"""Its guesses for a split's training tokens, and then for its test tokens."""


def baseline_curves(
    design: Design, view: View, utterances: pl.DataFrame, joints: Sequence[Joint]
) -> list[Curve]:
    """`joints` has the joint baseline of each split."""
    train, test = [_log_durations(side, utterances) for side in (view.train, view.test)]
    guessers: dict[str, _Guesser] = {
        CONSTANT[design.label_type]: partial(_constant, design, view),
        DURATION: partial(_from_number, design, train, test),
        **{f"{column_title(name)} alone": _guesser(design, name) for name in columns(design)},
    }
    guesses = {name: list(map(guess, design.splits)) for name, guess in guessers.items()}
    guesses[JOINT] = [each.predicted for each in joints]
    curves = []
    for name, by_split in guesses.items():
        predicted, spreads = np.full((2, 1, design.tokens.height), np.nan)
        for split, own in zip(design.splits, by_split, strict=True):
            predicted[0, split.test] = own[split.train.sum() :]
            spreads[0, split.test] = spread(own.astype(np.float64), design.origin(split))
        curve = Curve(design, name, None, view.name, [], design.splits, predicted, spreads=spreads)
        curves.append(curve)
    return curves


def covariates(design: Design, view: View, utterances: pl.DataFrame) -> list[Covariates]:
    """What the joint baseline is shown in each split."""
    train, test = [_log_durations(side, utterances) for side in (view.train, view.test)]
    own = [design.tokens[name] for name in columns(design)]
    numbers = [_numbers(column) for column in own if _is_continuous(column)]
    if (whole := whole_durations(design, view)) is not None:
        numbers.append(_numbers(whole.clip(_SHORTEST_SECONDS).log()))
    categories = [design.codes(column.name) for column in own if not _is_continuous(column)]
    codes = np.array(categories, np.int64).reshape(-1, design.tokens.height).T
    seen, unseen = np.hstack([train, *numbers]), np.hstack([test, *numbers])
    return [
        Covariates(
            np.vstack([seen[split.train], unseen[split.test]]),
            np.vstack([codes[split.train], codes[split.test]]),
        )
        for split in design.splits
    ]


def columns(design: Design) -> list[str]:
    experiment, tokens = design.experiment, design.tokens
    if experiment.baselines is not None:
        return list(experiment.baselines)
    usual = [name for name in _USUAL_COLUMNS if name in tokens]
    usual = [name for name in usual if name != "sample_rate" or tokens[name].n_unique() > 1]
    if design.shares_speakers and tokens["speaker"].n_unique() > 1:
        usual.append("speaker")
    return [name for name in usual if name != experiment.label]


def column_title(column: str) -> str:
    return _USUAL_COLUMNS.get(column, column)


def _guesser(design: Design, name: str) -> _Guesser:
    if _is_continuous(column := design.tokens[name]):
        return partial(_from_number, design, _numbers(column), _numbers(column))
    return partial(_from_column, design, name)


def _is_continuous(column: pl.Series) -> bool:
    return column.dtype.is_numeric() and column.n_unique() > _MAX_NUMERIC_LEVELS


def _numbers(column: pl.Series) -> NDArray[np.float64]:
    """(token, 1), with the median for a missing value."""
    values = column.cast(pl.Float64).to_numpy()
    known = np.isfinite(values)
    return np.where(known, values, np.median(values[known]))[:, None]


def _constant(design: Design, view: View, split: Split) -> Targets:
    """One class for all splits, since several would go against the labels by accident."""
    known = (
        split.train if design.label_type == "number" or len(design.splits) == 1 else view.test.rows
    )
    return np.full(split.train.sum() + split.test.sum(), _typical(design, design.targets[known]))


def _typical(design: Design, targets: Targets) -> float:
    if design.label_type == "number":
        return float(targets.astype(np.float64).mean())
    return float(np.bincount(targets.astype(np.int64)).argmax())


def _log_durations(side: Side, utterances: pl.DataFrame) -> NDArray[np.float64]:
    """Of the window's whole part, as (token, 1)."""
    part = Window.parse(side.window).part
    if part == "utterance":
        spans = side.spans.join(utterances, on="utterance", how="left", maintain_order="left")
        seconds = spans["end"] - spans["start"]
    else:
        seconds = side.spans[f"{part}_end"] - side.spans[f"{part}_start"]
    logs = np.full((len(side.rows), 1), np.nan)
    # Rounded, or standardising would blow up the float error between equal durations.
    logs[side.rows, 0] = seconds.round(6).clip(_SHORTEST_SECONDS).log()
    return logs


def _from_number(
    design: Design, train: NDArray[np.float64], test: NDArray[np.float64], split: Split
) -> Targets:
    """The square lets middling values differ from both low and high ones."""
    linear = Ridge() if design.label_type == "number" else LogisticRegression(max_iter=1000)
    model = make_pipeline(StandardScaler(), PolynomialFeatures(2, include_bias=False), linear)
    model.fit(train[split.train], design.targets[split.train])
    return np.asarray(model.predict(np.vstack([train[split.train], test[split.test]])))


def _from_column(design: Design, column: str, split: Split) -> Targets:
    """What training tokens with the same value were, or what most were if none has that value."""
    table = pl.DataFrame({"value": design.tokens[column], "target": design.targets})
    train = table.filter(split.train)
    if design.label_type == "number":
        known = train.group_by("value").agg(pl.col("target").mean())
    else:
        known = train.sort(
            pl.len().over("value", "target"), pl.len().over("target"), "target", descending=True
        ).unique("value", keep="first")
    tested = pl.concat([train, table.filter(split.test)]).select("value")
    guesses = tested.join(known, on="value", how="left", nulls_equal=True, maintain_order="left")
    return guesses["target"].fill_null(_typical(design, design.targets[split.train])).to_numpy()
