"""The stretches of its tokens that an experiment trains and tests on."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from embstore.inputs.tokens import require_part
from embstore.probes.design.experiments import Design
from embstore.probes.design.folds import Mask
from embstore.schemas.grid import Integers
from embstore.schemas.window import Window


@dataclass(frozen=True, eq=False)
class Windowed:
    """A window on some of a design's tokens."""

    window: str
    rows: Mask
    spans: pl.DataFrame
    """Those tokens, with only what `store.pool` reads."""


@dataclass(frozen=True, eq=False)
class WindowPair:
    """The window that a probe is trained on, and the one that it is tested on."""

    name: str
    """Such as `CC`, `CC+10ms`, or `C1>CC` for training on one window and testing on another."""
    train: Windowed
    test: Windowed
    """The same object as `train` where the windows are the same."""

    @property
    def windows(self) -> list[Windowed]:
        return list(dict.fromkeys([self.train, self.test]))


def window_pairs(design: Design) -> list[WindowPair]:
    trained = np.any([split.seen for split in design.splits], axis=0)
    tested = np.any([split.test for split in design.splits], axis=0)

    def windowed(window: str, rows: Mask) -> Windowed:
        return Windowed(window, rows, spans_of(design.tokens.filter(rows), window))

    pairs = []
    for name, (train, test) in design.experiment.named_windows.items():
        if train == test:
            both = windowed(train, trained | tested)
            pairs.append(WindowPair(name, both, both))
        else:
            pairs.append(WindowPair(name, windowed(train, trained), windowed(test, tested)))
    return pairs


def distinct_spans(windows: list[Windowed]) -> pl.DataFrame:
    """The spans of several tables that have one window, each once."""
    spans = pl.concat(windowed.spans for windowed in windows)
    return spans.unique(place_columns(spans), keep="first", maintain_order=True)


def span_rows(windowed: Windowed, spans: pl.DataFrame) -> Integers:
    """The row of `spans` for each of the design's tokens, or -1 outside the window's rows."""
    numbered = spans.with_row_index("_span")
    rows = np.full(len(windowed.rows), -1)
    rows[windowed.rows] = windowed.spans.join(
        numbered, place_columns(spans), maintain_order="left"
    )["_span"]
    return rows


def place_columns(spans: pl.DataFrame) -> list[str]:
    return [name for name in spans.columns if name not in ("token", "speaker")]


def spans_of(tokens: pl.DataFrame, window: str) -> pl.DataFrame:
    part = Window.parse(window).part
    require_part(tokens, part)
    edges = [] if part == "utterance" else [f"{part}_start", f"{part}_end"]
    return tokens.select("token", "utterance", "speaker", *edges)
