"""The stretches of its tokens that an experiment trains and tests on."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from embstore.inputs.tokens import require_part
from embstore.probes.design import Design
from embstore.probes.folds import Mask
from embstore.schemas.errors import InputError
from embstore.schemas.grid import Integers
from embstore.schemas.window import Window


@dataclass(frozen=True, eq=False)
class Side:
    """A window on some of a design's tokens."""

    window: str
    shift_ms: int
    rows: Mask
    spans: pl.DataFrame
    """Those tokens, with only what `store.pool` reads, and with their boundaries moved."""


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


def views_of(design: Design, utterances: pl.DataFrame) -> list[View]:
    experiment = design.experiment
    trained = np.any([split.seen for split in design.splits], axis=0)
    tested = np.any([split.test for split in design.splits], axis=0)

    def side(window: str, rows: Mask, shift_ms: int) -> Side:
        spans = spans_of(design.tokens.filter(rows), utterances, window, shift_ms)
        return Side(window, shift_ms, rows, spans)

    views = []
    for window in dict.fromkeys(experiment.windows):
        other = experiment.test_window or window
        for shift in dict.fromkeys(experiment.shifts_ms):
            moved = f"{shift:+}ms" if shift else ""
            if other == window:
                both = side(window, trained | tested, shift)
                views.append(View(window + moved, both, both))
            else:
                sides = side(window, trained, shift), side(other, tested, shift)
                views.append(View(f"{window}>{other}{moved}", *sides))
    return views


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


def spans_of(
    tokens: pl.DataFrame, utterances: pl.DataFrame, window: str, shift_ms: int
) -> pl.DataFrame:
    part = Window.parse(window).part
    require_part(tokens, part)
    if part == "utterance" and shift_ms:
        raise InputError("shifts_ms cannot move a whole utterance. Choose another part.")
    edges = [] if part == "utterance" else [f"{part}_start", f"{part}_end"]
    spans = tokens.select("token", "utterance", "speaker", *edges)
    if not shift_ms:
        return spans
    limits = utterances.select("utterance", "start", "end")
    return (
        spans.join(limits, on="utterance", how="left", maintain_order="left")
        .with_columns((pl.col(edges) + shift_ms / 1000).clip("start", "end"))
        .drop("start", "end")
    )
