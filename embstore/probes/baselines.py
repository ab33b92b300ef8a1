"""What can be predicted without a speech model, on the probe's own tokens and folds."""

from collections.abc import Callable
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from embstore.probes.classifiers.fit import Targets
from embstore.probes.curve import Curve
from embstore.probes.design import Design
from embstore.probes.folds import Split
from embstore.probes.views import Side, View
from embstore.schemas.window import Window

CONSTANT = {"classes": "majority class", "number": "mean label"}
DURATION = "duration alone"

_USUAL_COLUMNS = ("word", "following")
_SHORTEST_SECONDS = 0.001


def baseline_curves(design: Design, view: View, utterances: pl.DataFrame) -> list[Curve]:
    # One constant for all splits, since several would correlate with the labels by accident.
    known = design.splits[0].train if len(design.splits) == 1 else view.test.rows
    constant = _typical(design, design.targets[known])
    train, test = [_log_durations(side, utterances) for side in (view.train, view.test)]
    guessers: dict[str, Callable[[Split], Targets | float]] = {
        CONSTANT[design.label_type]: lambda split: constant,
        DURATION: partial(_from_duration, design, train, test),
        **{_title(name): partial(_from_column, design, name) for name in _columns(design)},
    }
    curves = []
    for name, guess in guessers.items():
        predicted = np.full((1, design.tokens.height), np.nan)
        for split in design.splits:
            predicted[0, split.test] = guess(split)
        curves.append(Curve(design, name, None, view.name, [], design.splits, predicted))
    return curves


def _columns(design: Design) -> list[str]:
    experiment = design.experiment
    if experiment.baselines is not None:
        return list(experiment.baselines)
    return [name for name in _USUAL_COLUMNS if name in design.tokens and name != experiment.label]


def _title(column: str) -> str:
    return "following context alone" if column == "following" else f"{column} alone"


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


def _from_duration(
    design: Design, train: NDArray[np.float64], test: NDArray[np.float64], split: Split
) -> Targets:
    """The square lets middling durations differ from both short and long ones."""
    linear = Ridge() if design.label_type == "number" else LogisticRegression(max_iter=1000)
    model = make_pipeline(StandardScaler(), PolynomialFeatures(2, include_bias=False), linear)
    model.fit(train[split.train], design.targets[split.train])
    return np.asarray(model.predict(test[split.test]))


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
    tested = table.filter(split.test).select("value")
    guesses = tested.join(known, on="value", how="left", nulls_equal=True, maintain_order="left")
    return guesses["target"].fill_null(_typical(design, design.targets[split.train])).to_numpy()
