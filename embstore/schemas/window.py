"""Windows such as `C1:50%`, and the frames that they take. See docs/windows.md."""

import re
from dataclasses import dataclass, replace
from fractions import Fraction
from math import lcm
from typing import Self

import numpy as np

from embstore.schemas.errors import InputError
from embstore.schemas.grid import SAMPLE_RATE, FrameGrid, Integers

RULES = ("inside", "nearest in part", "nearest in utterance")
"""How a window came by its frames, in the order in which the rules are tried."""

_NUMBER = r"\d{1,7}(?:\.\d{1,3})?"
_ANCHORS = {"start": "0%", "end": "100%"}
_SYNTAX = re.compile(
    rf"(?P<part>\w+)(?::(?:(?:(?P<low>{_NUMBER})%?-)?(?P<high>{_NUMBER})%|(?P<ms>{_NUMBER})ms)"
    rf"|@(?P<anchor>start|end|{_NUMBER}%):"
    rf"(?P<from>[+-]?{_NUMBER})(?:ms)?\.\.(?P<to>[+-]?{_NUMBER})ms)?"
    r"(?:(?P<shift_ms>[+-]\d{1,7})ms)?"
)


@dataclass(frozen=True)
class Frames:
    """For each token: its first frame within its utterance, a count, and an index into RULES."""

    first: Integers
    count: Integers
    rule: Integers


@dataclass(frozen=True)
class Window:
    """A stretch of a token's part: from `low` to `high` of its length, or its first `samples`."""

    text: str
    part: str
    low: Fraction = Fraction(0)
    high: Fraction = Fraction(1)
    samples: Fraction | None = None
    shift_ms: int = 0
    """How far both boundaries of the part are moved first, as in `C1+10ms`."""
    reach: tuple[Fraction, Fraction] | None = None
    """Of an anchored window: its edges in samples from the anchor, which is `low` and `high`."""

    @classmethod
    def parse(cls, text: str) -> Self:
        match = _SYNTAX.fullmatch(text)
        if match is None and ">" in text:
            raise InputError(
                f'"{text}" is one window to train on and another to test on, which only a probe '
                "takes. Give one of them."
            )
        if match is None:
            raise InputError(
                f'"{text}" is not a window. Write a part such as C1, or C1:50%, C1:25-75%, '
                "C1:30ms, C1+10ms or C1@end:-40..20ms."
            )
        low, high = Fraction(match["low"] or 0) / 100, Fraction(match["high"] or 100) / 100
        samples = Fraction(match["ms"]) * SAMPLE_RATE / 1000 if match["ms"] else None
        if not low < high <= 1 or samples == 0:
            raise InputError(
                f'The window "{text}" is empty or reaches past its part. '
                "Percentages must rise, from 0 to at most 100."
            )
        shift_ms = int(match["shift_ms"] or 0)
        if shift_ms and match["part"] == "utterance":
            raise InputError(f'The window "{text}" moves a whole utterance. Choose another part.')
        if not match["anchor"]:
            return cls(text, match["part"], low, high, samples, shift_ms)
        anchor = Fraction(_ANCHORS.get(match["anchor"], match["anchor"]).rstrip("%")) / 100
        first, last = ((Fraction(match[e]) + shift_ms) * SAMPLE_RATE / 1000 for e in ("from", "to"))
        if anchor > 1 or first >= last:
            raise InputError(
                f'The window "{text}" is empty or is anchored outside its part. '
                "The anchor is start, end or at most 100%, and the two times must rise."
            )
        return cls(text, match["part"], anchor, anchor, None, shift_ms, (first, last))

    def moved(self, shift_ms: int) -> Self:
        """A window that names its own shift keeps it."""
        return self if self.shift_ms or not shift_ms else self.parse(f"{self}{shift_ms:+}ms")

    def __str__(self) -> str:
        return self.text

    @property
    def is_whole_part(self) -> bool:
        return self.high - self.low == 1 and self.samples is None

    def bounds(self, start: Integers, end: Integers) -> tuple[Integers, Integers]:
        """The window's first sample and the first after it, for parts from `start` to `end`."""
        low, high = self._edges(start, end)
        return low // self._ticks, _ceil_div(high, self._ticks)

    def steps(self, hop: int) -> dict[float, Self]:
        """An anchored window's whole steps of `hop` samples, by their centres in milliseconds."""
        assert self.reach
        first, last = self.reach
        starts = (first + hop * step for step in range((last - first) // hop))
        return {
            float((each + Fraction(hop, 2)) * 1000 / SAMPLE_RATE): replace(
                self, reach=(each, each + hop)
            )
            for each in starts
        }

    def select(self, start: Integers, end: Integers, frames: Integers, grid: FrameGrid) -> Frames:
        """Choose frames for parts given in samples from the start of utterances of `frames`."""
        ticks = self._ticks
        first_centre, hop = int(grid.first_centre * ticks), grid.hop * ticks

        def first_frame_from(time: Integers) -> Integers:
            return np.clip(_ceil_div(time - first_centre, hop), 0, frames)

        low, high = self._edges(start, end)
        first, stop = first_frame_from(low), first_frame_from(high)
        part_first, part_stop = first_frame_from(start * ticks), first_frame_from(end * ticks)
        inside, in_part = stop > first, (part_stop > part_first) & (self.reach is None)
        # Half a hop back and then up: a midpoint between two frames goes to the earlier one.
        nearest = np.clip(
            _ceil_div(low + high - 2 * first_centre - hop, 2 * hop),
            np.where(in_part, part_first, 0),
            np.where(in_part, part_stop, frames) - 1,
        )
        return Frames(
            first=np.where(inside, first, nearest),
            count=np.where(inside, stop - first, 1),
            rule=np.select([inside, in_part], [0, 1], 2),
        )

    @property
    def _ticks(self) -> int:
        """How finely to divide a sample so that every edge and centre is a whole number."""
        fractions = (self.low, self.high, self.samples or Fraction(1), *(self.reach or ()))
        return 2 * lcm(*(fraction.denominator for fraction in fractions))

    def _edges(self, start: Integers, end: Integers) -> tuple[Integers, Integers]:
        ticks = self._ticks
        low = start * ticks + (end - start) * int(self.low * ticks)
        high = start * ticks + (end - start) * int(self.high * ticks)
        if self.samples is not None:
            high = np.minimum(high, low + int(self.samples * ticks))
        if self.reach:
            low, high = low + int(self.reach[0] * ticks), high + int(self.reach[1] * ticks)
        return low, high


def parse_pair(text: str) -> tuple[Window, Window]:
    """The windows to train and to test on: the same, or as in `C1>CC`. `C1>CC+10ms` moves both."""
    first, arrow, second = text.partition(">")
    train, test = Window.parse(first), Window.parse(second if arrow else first)
    if arrow and train.shift_ms:
        raise InputError(f'In "{text}", write the shift last, where it moves both windows.')
    return train.moved(test.shift_ms), test


def _ceil_div(numerator: Integers, denominator: int) -> Integers:
    return -(-numerator // denominator)
