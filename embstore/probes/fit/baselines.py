"""What can be predicted without a speech model, on the probe's own tokens and folds."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from embstore.probes.design.experiments import Design
from embstore.probes.design.window_pairs import Windowed, WindowPair, joint_parts
from embstore.probes.estimators.baselines.joint import Covariates, Joint
from embstore.probes.estimators.baselines.single import Constant, FromCategory, FromNumber
from embstore.probes.estimators.contract import Estimator, Examples, Floats
from embstore.probes.fit.curve import Curve
from embstore.probes.fit.fit_queue import FitQueue, Job, part_times
from embstore.probes.fit.fits import Fit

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


def baseline_jobs(design: Design, pair: WindowPair, utterances: pl.DataFrame) -> Iterator[Job]:
    durations = [
        _log_durations(design, windowed, utterances) for windowed in (pair.train, pair.test)
    ]
    own = {name: design.tokens[name] for name in columns(design)}
    numbers = {name: _numbers(column) for name, column in own.items() if _is_continuous(column)}
    categories = {name: design.codes(name) for name in own if name not in numbers}
    # Each estimator, with what it is shown of every token in training and in a test.
    shown: dict[str, tuple[Estimator[Any], Any, Any]] = {
        CONSTANT[design.label_type]: (
            Constant(_commonest(design, pair)),
            design.units,
            design.units,
        ),
        DURATION: (FromNumber(), durations[0], durations[1]),
        **{_alone(name): (FromNumber(), each, each) for name, each in numbers.items()},
        **{_alone(name): (FromCategory(), each, each) for name, each in categories.items()},
    }
    timed = [replace(pair.train, window=part) for part in joint_parts(design, pair)]
    logs = [_numbers(pl.Series(_log_durations(design, each, utterances)[:, 0])) for each in timed]
    codes = np.array([*categories.values()], np.int64).reshape(-1, design.tokens.height).T
    seen, unseen = (np.hstack([*(logs or [each]), *numbers.values()]) for each in durations)
    for number, split in enumerate(design.splits):
        known = design.targets[split.train], design.units[split.train]
        job: Job = {
            ((design, pair, name), 0, number): Fit(
                estimator, Examples(train[split.train], *known), test[split.test]
            )
            for name, (estimator, train, test) in shown.items()
        }
        train, test = (
            Covariates(n[m], codes[m]) for n, m in [(seen, split.train), (unseen, split.test)]
        )
        joint = Fit(Joint(), Examples(train, *known, design.inner_splits(split)), test)
        yield job | {((design, pair, JOINT), 0, number): joint}


def baseline_curves(design: Design, pair: WindowPair, queue: FitQueue) -> list[Curve]:
    names = [CONSTANT[design.label_type], DURATION, *map(_alone, columns(design)), JOINT]
    place = design, pair, design.splits
    return [
        queue.curve((design, pair, name), *place, model=name, encoder=None, layers=[])
        for name in dict.fromkeys(names)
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


def _alone(column: str) -> str:
    return f"{column_title(column)} alone"


def _is_continuous(column: pl.Series) -> bool:
    return column.dtype.is_numeric() and column.n_unique() > _MAX_NUMERIC_LEVELS


def _numbers(column: pl.Series) -> Floats:
    """(token, 1), with the median for a missing value."""
    values = column.cast(pl.Float64).to_numpy()
    known = np.isfinite(values)
    return np.where(known, values, np.median(values[known]))[:, None]


def _commonest(design: Design, pair: WindowPair) -> int | None:
    """One class for all splits, since several would go against the labels by accident."""
    if design.label_type == "number" or len(design.splits) == 1:
        return None
    return int(np.bincount(design.targets[pair.test.rows].astype(np.int64)).argmax())


def _log_durations(design: Design, windowed: Windowed, utterances: pl.DataFrame) -> Floats:
    """Of the window's whole part, as (token, 1)."""
    times = part_times(design, windowed, utterances)
    # Rounded, or standardising would blow up the float error between equal durations.
    return (
        (times["end"] - times["start"]).round(6).clip(_SHORTEST_SECONDS).log().to_numpy()[:, None]
    )
