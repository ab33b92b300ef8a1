"""What can be predicted without a speech model, on the probe's own tokens and folds."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from embstore.inputs.tokens import parts
from embstore.probes.design.experiments import Design
from embstore.probes.design.window_pairs import WindowPair
from embstore.probes.estimators.baselines.joint import Covariates, Joint
from embstore.probes.estimators.baselines.single import Constant, FromCategory, FromNumber
from embstore.probes.estimators.contract import Estimator, Examples, Floats
from embstore.probes.fit.curve import JOINT, Curve
from embstore.probes.fit.fit_queue import FitQueue, Job
from embstore.probes.fit.fits import Fit
from embstore.schemas.window import Window
from embstore.tokens.finders import whole_part

CONSTANT = {"classes": "majority class", "number": "mean label"}
DURATION = "duration alone"

_USUAL_COLUMNS = {
    "word": "word",
    "previous": "preceding context",
    "following": "following context",
    "sample_rate": "sample rate",
}
_MAX_NUMERIC_LEVELS = 12
_SHORTEST_SECONDS = 0.001


def joint_baselines(design: Design, pair: WindowPair) -> dict[str, list[str]]:
    """By its name, the parts whose durations each joint baseline knows. None means the window's.

    A window shows the duration of its own part, and its frames have heard the whole token, so a
    baseline should know both. But where the part is all of some tokens, as C1 is of a reduced
    cluster, the two are equal for one class alone and would give the label away. Then each
    duration has a baseline of its own, and a claim must hold against both.
    """
    tokens, whole = design.tokens, whole_part(parts(design.tokens)[:-1])
    part, tested = (Window.parse(each.window).part for each in (pair.train, pair.test))
    # A probe that is tested on another part is kept from the whole token on purpose.
    if whole is None or whole == part or tested != part or not design.heard_whole:
        return {JOINT: []}
    if part != "utterance":
        start, end = (tokens[f"{part}_{e}"] - tokens[f"{whole}_{e}"] for e in ("start", "end"))
        if (start >= 0).all() and (end <= 0).all() and ((start == 0) & (end == 0)).any():
            return {JOINT: [whole], f"{JOINT} ({part} duration)": [part]}
    return {JOINT: [part, whole]}


def baseline_jobs(design: Design, pair: WindowPair) -> Iterator[Job]:
    """A job for each split, with every baseline."""
    shown = _shown(design, pair)
    for number, split in enumerate(design.splits):
        known = design.targets[split.train], design.units[split.train], design.inner_splits(split)
        yield {
            ((design, pair, name), 0, number): Fit(
                estimator, Examples(train[split.train], *known), test[split.test]
            )
            for name, (estimator, train, test) in shown.items()
        }


def baseline_curves(design: Design, pair: WindowPair, queue: FitQueue) -> list[Curve]:
    singles = CONSTANT[design.label_type], DURATION, *map(_alone, columns(design))
    place = design, pair, design.splits
    return [
        queue.curve((design, pair, name), *place, model=name, encoder=None, layers=[])
        for name in dict.fromkeys([*singles, *joint_baselines(design, pair)])
    ]


def _shown(design: Design, pair: WindowPair) -> dict[str, tuple[Estimator[Any], Any, Any]]:
    """Each baseline's estimator, with what it is shown of every token in training and in a test."""
    seen, unseen = (_log_durations(design, w.window) for w in (pair.train, pair.test))
    own = {name: design.tokens[name] for name in columns(design)}
    numbers = {name: _numbers(column) for name, column in own.items() if _is_continuous(column)}
    categories = {name: design.codes(name) for name in own if name not in numbers}
    codes = np.array([*categories.values()], np.int64).reshape(-1, design.tokens.height).T

    def covariates(durations: list[Floats]) -> Covariates:
        return Covariates(np.hstack([*durations, *numbers.values()]), codes)

    constant = Constant(_commonest(design, pair))
    shown: dict[str, tuple[Estimator[Any], Any, Any]] = {
        CONSTANT[design.label_type]: (constant, design.units, design.units),
        DURATION: (FromNumber(), seen, unseen),
        **{_alone(name): (FromNumber(), each, each) for name, each in numbers.items()},
        **{_alone(name): (FromCategory(), each, each) for name, each in categories.items()},
    }
    for name, timed in joint_baselines(design, pair).items():
        logs = [_log_durations(design, part) for part in timed]
        joint = Joint(gives_evidence=not (design.experiment.time or design.experiment.each_frame))
        shown[name] = joint, covariates(logs or [seen]), covariates(logs or [unseen])
    return shown


def columns(design: Design) -> list[str]:
    """Those that predict the label alone, and all together with duration."""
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
    """The class that every fold guesses. Each fold's own would be rarer in its test tokens."""
    if design.label_type == "number" or len(design.splits) == 1:
        return None
    return int(np.bincount(design.targets[pair.test.rows].astype(np.int64)).argmax())


def _log_durations(design: Design, window: str) -> Floats:
    """Of the window's whole part, as (token, 1)."""
    times = design.times(Window.parse(window).part)
    # Rounded, or standardising would blow up the float error between equal durations.
    return _numbers((times["end"] - times["start"]).round(6).clip(_SHORTEST_SECONDS).log())
