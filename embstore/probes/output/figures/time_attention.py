"""Attention over time: on three test tokens, and over all of them by word or by place."""

from textwrap import fill
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from embstore.probes.analysis.attention import attended, by_word, frame_times, relative
from embstore.probes.fit.best import leaders
from embstore.probes.fit.curve import Curve
from embstore.probes.output.figures import panels
from embstore.probes.output.wording import probe_title
from embstore.probes.recipes import recipe

LEGEND = (
    "Weights are averaged over features and divided by an even weight, so 1 is no preference. "
    "They are those of the width that did best on development data, with the first seed. On "
    "the left are the test tokens with the lowest, the median and the highest label, with any "
    "padding hatched. On the right "
    "is the mean over all test tokens: for the words with most weight, of those said five times "
    "or more, or without an alignment for each tenth of the window. "
    "Weights locate a cue only if the pooling beats the plain mean."
)

_WORDS_SHOWN = 14
_FEWEST_OCCURRENCES = 5
_MOST_WORDS_NAMED = 40
_COLOUR = "#0072B2"


def takes(curve: Curve) -> bool:
    return bool(attended(curve.attention, "time"))


def draw(
    figure: Figure, spec: recipe.Figure, rows: list[list[Curve]], scores: panels.Scores
) -> None:
    shown = leaders([curve for row in rows for curve in row])
    figure.set_size_inches(9, 4.2 * len(shown))
    for leader, part in zip(shown, figure.subfigures(len(shown), squeeze=False).flat, strict=True):
        kind, table = next(iter(attended(leader.attention, "time").items()))
        design = leader.design
        labelled = design.tokens.select("token", "utterance", label=design.labels)
        table = table.join(labelled, on="token").sort("label", "token")
        part.suptitle(fill(f'{probe_title(leader, shown)}, "{kind}" pooling', 110))
        axes = part.subplot_mosaic("ad;bd;cd", width_ratios=[3, 1])
        for name, place in zip("abc", (0, table.height // 2, -1), strict=True):
            _draw_token(axes[name], table.row(place, named=True), leader)
        axes["c"].set_xlabel("Time in the recording (s)")
        axes["b"].set_ylabel("Relative weight")
        words = by_word(table, leader.design.corpus.words).filter(
            pl.col("occurrences") >= _FEWEST_OCCURRENCES
        )
        if words.height:
            _draw_words(axes["d"], words.head(_WORDS_SHOWN))
        else:
            _draw_places(axes["d"], table)
    panels.describe(figure, shown, more="A relative weight of 1 is no preference.")


def _draw_token(axes: Axes, token: dict[str, Any], leader: Curve) -> None:
    times = frame_times(token)
    axes.plot(times, relative(token), color=_COLOUR, lw=1, marker="." if len(times) < 20 else "")
    axes.axhline(1, color="0.45", lw=0.7, linestyle=(0, (5, 2)))
    words = leader.design.corpus.words.filter(
        pl.col("end") > times[0],
        pl.col("start") <= min(times[-1], token["heard_until"]),
        utterance=token["utterance"],
    )
    limits = axes.get_xlim()
    if times[-1] > token["heard_until"]:
        axes.axvspan(token["heard_until"], limits[1], fc="white", ec="0.8", hatch="//", zorder=0.5)
    for number, (start, end, word) in enumerate(words.select("start", "end", "label").rows()):
        axes.axvspan(start, end, color=("0.87", "0.94")[number % 2], lw=0, zorder=0)
        if words.height <= _MOST_WORDS_NAMED:
            middle, above = np.clip((start + end) / 2, *limits), axes.get_xaxis_transform()
            height = 0.98 - 0.12 * (number % 2)
            axes.text(middle, height, word, transform=above, ha="center", va="top", fontsize=6)
    axes.set_xlim(limits)
    axes.margins(y=0.4 if words.height else 0.05)
    axes.set_ylim(bottom=max(0, axes.get_ylim()[0]))
    label = f"{token['label']:.4g}" if isinstance(token["label"], float) else token["label"]
    axes.set_title(f"{token['token']}: {label}", loc="left", fontsize=7)


def _draw_words(axes: Axes, words: pl.DataFrame) -> None:
    names = [f"{word} ({count:,})" for word, count in words.select("word", "occurrences").rows()]
    axes.barh(range(words.height), words["weight"] - 1, left=1, color=_COLOUR)
    axes.axvline(1, color="0.45", lw=0.7)
    axes.set_yticks(range(words.height), names)
    axes.invert_yaxis()
    axes.locator_params("x", nbins=3)
    axes.set_xlabel("Mean relative weight")


def _draw_places(axes: Axes, table: pl.DataFrame) -> None:
    edges, tenths = np.linspace(0, 1, 11), []
    for weights in table["weights"]:
        so_far = np.concatenate([[0], weights.to_numpy().cumsum()])
        tenths.append(10 * np.diff(np.interp(edges, np.linspace(0, 1, len(so_far)), so_far)))
    axes.stairs(np.mean(tenths, axis=0), 100 * edges, baseline=1, fill=True, color=_COLOUR)
    axes.axhline(1, color="0.45", lw=0.7)
    axes.set(xlabel="Place in the window (%)", ylabel="Mean relative weight")
