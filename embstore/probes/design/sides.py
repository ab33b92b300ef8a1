"""The stretches of its tokens that an experiment trains and tests on."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import polars as pl

from embstore.inputs.tokens import parts, require_part
from embstore.probes.design.experiments import Design
from embstore.probes.design.folds import Mask
from embstore.probes.recipes.recipe import Experiment
from embstore.schemas.grid import Integers
from embstore.schemas.window import Window, parse_pair
from embstore.tokens.finders import whole_part


@dataclass(frozen=True, eq=False)
class Side:
    """A window on some of a design's tokens."""

    window: str
    rows: Mask
    spans: pl.DataFrame
    """Those tokens, with only what `store.pool` reads."""


@dataclass(frozen=True, eq=False)
class View:
    name: str
    """Such as `CC`, `CC+10ms`, or `C1>CC` for training on one window and testing on another."""
    train: Side
    test: Side
    """The same object as `train` where the windows are the same."""

    @property
    def sides(self) -> list[Side]:
        return list(dict.fromkeys([self.train, self.test]))


def views_of(design: Design) -> list[View]:
    trained = np.any([split.seen for split in design.splits], axis=0)
    tested = np.any([split.test for split in design.splits], axis=0)

    def side(window: str, rows: Mask) -> Side:
        return Side(window, rows, spans_of(design.tokens.filter(rows), window))

    views = []
    for name, (train, test) in named_windows(design.experiment).items():
        if train == test:
            both = side(train, trained | tested)
            views.append(View(name, both, both))
        else:
            views.append(View(name, side(train, trained), side(test, tested)))
    return views


def whole_durations(design: Design, view: View) -> pl.Series | None:
    """The whole token's seconds, where the training frames have heard more than their part."""
    tokens, part = design.tokens, Window.parse(view.train.window).part
    whole = whole_part(parts(tokens)[:-1])
    if whole is None or not design.heard_whole:
        return None
    seconds = (tokens[f"{whole}_end"] - tokens[f"{whole}_start"]).round(6)
    if part == "utterance":
        return seconds
    own = (tokens[f"{part}_end"] - tokens[f"{part}_start"]).round(6)
    return seconds if (seconds != own).filter(view.train.rows).any() else None


def named_windows(experiment: Experiment) -> dict[str, tuple[str, str]]:
    """The windows to train and to test on, by a name that `windows` takes back."""
    named = {}
    for text, shift_ms in product(experiment.windows, experiment.shifts_ms):
        train, test = (each.moved(shift_ms) for each in parse_pair(text))
        if experiment.test_window and ">" not in text:
            test = Window.parse(experiment.test_window).moved(train.shift_ms)
        unmoved = train.text.removesuffix(f"{train.shift_ms:+}ms")
        named[test.text if train == test else f"{unmoved}>{test}"] = train.text, test.text
    return named


def distinct_spans(sides: list[Side]) -> pl.DataFrame:
    """The spans of sides that have one window, each once."""
    spans = pl.concat(side.spans for side in sides)
    return spans.unique(place_columns(spans), keep="first", maintain_order=True)


def span_rows(side: Side, spans: pl.DataFrame) -> Integers:
    """The row of `spans` for each of the design's tokens. One that is not on this side has none."""
    numbered = spans.with_row_index("_span")
    rows = np.full(len(side.rows), -1)
    rows[side.rows] = side.spans.join(numbered, place_columns(spans), maintain_order="left")[
        "_span"
    ]
    return rows


def place_columns(spans: pl.DataFrame) -> list[str]:
    return [name for name in spans.columns if name not in ("token", "speaker")]


def spans_of(tokens: pl.DataFrame, window: str) -> pl.DataFrame:
    part = Window.parse(window).part
    require_part(tokens, part)
    edges = [] if part == "utterance" else [f"{part}_start", f"{part}_end"]
    return tokens.select("token", "utterance", "speaker", *edges)
