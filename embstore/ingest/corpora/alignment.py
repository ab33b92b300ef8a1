"""Intervals, and the utterances that they make up. Every reader's times are checked here."""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from math import isfinite
from pathlib import Path
from typing import NamedTuple

from embstore.ingest.audio import Mp3Clocks
from embstore.schemas.errors import InputError
from embstore.schemas.phones import SILENCES, SILENT_PHONES

OVERRUN_SECONDS = 0.05
"""How far an annotation may pass the end of its audio. Aligners and codecs differ by this much."""

WHOLE_FILE_SECONDS = 30.0
PAUSE_SECONDS = 0.3
MARGIN_SECONDS = 0.1

_NOISE_SECONDS = 1e-6  # What binary fractions and printing do to times that are meant to be equal.


class Interval(NamedTuple):
    start: float
    end: float
    label: str


@dataclass(frozen=True)
class Tier:
    name: str
    intervals: Sequence[Interval]
    speaker: str | None = None
    """Where the file says so apart from the tier's name."""
    independent: bool = False
    """Whether the file says that this tier subdivides or glosses no other."""


class Recording(NamedTuple):
    name: str
    path: Path
    seconds: float
    rate: int
    channels: int
    mp3: Mp3Clocks | None = None
    annotated_to: float | None = None
    """Where an MP3's annotation says that the file ends, which tells its clock."""


@dataclass
class Utterance:
    name: str
    speaker: str | None
    start: float
    end: float
    words: list[Interval] = field(default_factory=list)
    phones: list[Interval] = field(default_factory=list)
    channel: int | None = None
    columns: dict[str, object] = field(default_factory=dict)
    """Further cells of its row in `utterances`, such as `text`."""


@dataclass
class Speech:
    """All that one speaker says in a recording."""

    speaker: str | None
    words: list[Interval] = field(default_factory=list)
    phones: list[Interval] = field(default_factory=list)
    lines: list[Interval] = field(default_factory=list)
    """The transcript's own units."""
    channel: int | None = None

    def __bool__(self) -> bool:
        return bool(self.words or self.phones or self.lines)


def spoken(intervals: Iterable[Interval], kind: str) -> list[Interval]:
    """The words, phones or lines without the silences between them."""
    silences: Collection[str] = SILENT_PHONES if kind == "phones" else SILENCES
    return [each for each in intervals if each.label.lower() not in silences]


def checked(
    intervals: Iterable[Interval], seconds: float, place: str, *, may_overlap: bool = False
) -> list[Interval]:
    """The intervals, which must be in order and within audio of this length."""
    passed: list[Interval] = []
    reached = 0.0
    for start, end, label in intervals:
        if not isfinite(start + end):
            raise InputError(
                f'{place}: "{label}" has no times of its own. Align it with the audio.'
            )
        if end < start:
            fault = "ends before it starts"
        elif start < -_NOISE_SECONDS:
            fault = "starts before the audio"
        elif start < reached - _NOISE_SECONDS and not may_overlap:
            fault = "overlaps the interval before it"
        elif end > seconds + OVERRUN_SECONDS:
            fault = f"runs past the end of the audio, at {seconds:.3f} s"
        else:
            passed.append(
                Interval(min(max(0.0, start), seconds), min(max(0.0, end), seconds), label)
            )
            reached = end
            continue
        raise InputError(f'{place}: "{label}" at {start:.3f} s {fault}.')
    return passed


def utterances_of(recording: Recording, speakers: Sequence[Speech], place: str) -> list[Utterance]:
    """A short aligned file of one speaker stays whole, and so does a line. The rest is split."""
    talking = [each for each in speakers if each]
    if recording.seconds <= WHOLE_FILE_SECONDS and len(talking) <= 1:
        only = (talking or speakers or [Speech(None)])[0]
        if only.words or only.phones or not only.lines:
            whole = (recording.name, only.speaker, 0.0, recording.seconds)
            return [Utterance(*whole, only.words, only.phones, only.channel)]
    if not talking:
        raise InputError(f"{place} has no labelled interval.")
    return [each for speech in talking for each in split(recording, speech, place)]


def split(recording: Recording, speech: Speech, place: str) -> list[Utterance]:
    """One speaker's lines, or else the stretches between their pauses."""
    utterances = [
        Utterance("", speech.speaker, start, end, columns={"text": text})
        for start, end, text in speech.lines
    ]
    if utterances:
        distribute(speech.words, "words", utterances, place)
        distribute(speech.phones, "phones", utterances, place)
    else:
        utterances = list(_between_pauses(speech, recording.seconds))
    for each in utterances:
        each.name = span_name(recording.name, each.speaker, each.start)
        each.channel = speech.channel
    return utterances


def span_name(recording: str, speaker: str | None, start: float) -> str:
    prefix = recording if speaker is None else f"{recording}_{speaker}"
    return f"{prefix}_{round(start * 1000):07d}"


def distribute(
    intervals: Iterable[Interval], kind: str, utterances: Sequence[Utterance], place: str
) -> None:
    """Add each interval to the `words` or `phones` of the one utterance that holds it."""
    ordered = sorted(utterances, key=lambda each: each.start)
    starts = [each.start for each in ordered]
    reach = list(accumulate((each.end for each in ordered), max))
    for start, end, label in intervals:
        middle = (start + end) / 2
        near = ordered[bisect_right(reach, middle - _NOISE_SECONDS) : bisect_right(starts, middle)]
        holders = [
            each
            for each in near
            if each.start - OVERRUN_SECONDS <= start and end <= each.end + OVERRUN_SECONDS
        ]
        if len(holders) != 1:
            fault = "lies in several utterances" if holders else "is not inside an utterance"
            raise InputError(
                f'{place}: "{label}" at {start:.3f} s, one of the {kind}, {fault}. '
                "Move its bounds or the utterance's."
            )
        holder = holders[0]
        getattr(holder, kind).append(
            Interval(max(start, holder.start), min(end, holder.end), label)
        )


def _between_pauses(speech: Speech, seconds: float) -> Iterator[Utterance]:
    stretches: list[Utterance] = []
    tagged = [(each, True) for each in speech.words] + [(each, False) for each in speech.phones]
    for interval, is_word in sorted(tagged):
        if not stretches or interval.start - stretches[-1].end >= PAUSE_SECONDS - _NOISE_SECONDS:
            stretches.append(Utterance("", speech.speaker, interval.start, interval.end))
        stretch = stretches[-1]
        stretch.end = max(stretch.end, interval.end)
        (stretch.words if is_word else stretch.phones).append(interval)
    for stretch in stretches:
        stretch.start = max(0.0, round(stretch.start - MARGIN_SECONDS, 9))
        stretch.end = min(seconds, round(stretch.end + MARGIN_SECONDS, 9))
        yield stretch
