"""Intervals, and the utterances that they make up. Every reader's times are checked here."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from math import isfinite
from pathlib import Path
from typing import NamedTuple

from embstore.english.phones import SILENCES, SILENT_PHONES
from embstore.ingest.audio.sound import Mp3Clocks
from embstore.schemas.errors import InputError

OVERRUN_SECONDS = 0.05
"""How far an annotation may pass the end of its audio. Aligners and codecs differ by this much."""

WHOLE_FILE_SECONDS = 30.0
PAUSE_SECONDS = 0.3
MARGIN_SECONDS = 0.1

_NOISE_SECONDS = 1e-6  # What binary fractions and printing do to times that are meant to be equal.
_MOST_FAULTS = 10_000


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
    timed: bool = True
    """ELAN's tiers may divide another's annotations without saying when."""


class Fault(NamedTuple):
    """An interval that cannot be right, and about where it lies."""

    start: float
    end: float
    cause: str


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
    fault: str | None = None
    """Why it cannot be used. It is then a failure, and the recording's other utterances stand."""


@dataclass
class Speech:
    """All that one speaker says in a recording."""

    speaker: str | None
    words: list[Interval] = field(default_factory=list)
    phones: list[Interval] = field(default_factory=list)
    lines: list[Interval] = field(default_factory=list)
    """The transcript's own units."""
    channel: int | None = None
    wordless: list[Interval] = field(default_factory=list)
    """Lines such as "<laugh>". What an aligner made of them goes with them."""
    faults: list[Fault] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.words or self.phones or self.lines or self.faults)

    def take(
        self,
        kind: str,
        intervals: Iterable[Interval],
        seconds: float,
        place: str,
        *,
        may_overlap: bool = False,
    ) -> None:
        """Fill `words`, `phones` or `lines` with the intervals of speech whose times are valid."""
        passed, faults = sifted(spoken(intervals, kind), seconds, place, may_overlap=may_overlap)
        setattr(self, kind, passed)
        self.faults += faults


@dataclass(frozen=True)
class Annotation:
    """What a format makes of one recording's files."""

    utterances: list[Utterance]
    tiers: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The names of the tiers that gave "words", "phones" or "lines", and of those "ignored"."""
    affix: str | None = None
    """The only speaker, where nothing but a part of the tiers' names says that it is one."""


def spoken(intervals: Iterable[Interval], kind: str) -> list[Interval]:
    """The words, phones or lines without the silences between them."""
    silences: Collection[str] = SILENT_PHONES if kind == "phones" else SILENCES
    return [each for each in intervals if each.label.lower() not in silences]


def checked(
    intervals: Iterable[Interval], seconds: float, place: str, *, may_overlap: bool = False
) -> list[Interval]:
    """The intervals of one utterance, which must all have valid times."""
    passed, faults = sifted(intervals, seconds, place, may_overlap=may_overlap)
    if faults:
        raise InputError(faults[0].cause)
    return passed


def sifted(
    intervals: Iterable[Interval], seconds: float, place: str, *, may_overlap: bool = False
) -> tuple[list[Interval], list[Fault]]:
    """The intervals that are in order and within audio of this length, and the others' faults."""
    passed: list[Interval] = []
    faults: list[Fault] = []
    reached = 0.0
    for interval in intervals:
        start, end, label = interval
        if reached <= start <= end <= seconds:
            passed.append(interval)
            reached = end
            continue
        if not isfinite(start + end):
            start = end = next(filter(isfinite, (start, end - 0.001)), reached)
            fault = "has no times of its own. Align it with the audio"
        elif end < start:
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
        if len(faults) == _MOST_FAULTS:
            raise InputError(f"{faults[0].cause} Over {_MOST_FAULTS:,} more are wrong too.")
        near = min(max(0.0, start), 1e9)  # One wild time must not cost all that it spans.
        cause = f'{place}: "{label[:80]}" at {start:.3f} s {fault}.'
        faults.append(Fault(near, min(max(near, end), near + 1), cause))
    return passed, faults


def utterances_of(recording: Recording, speakers: Sequence[Speech], place: str) -> list[Utterance]:
    """A short aligned file of one speaker stays whole, and so does a line. The rest is split."""
    talking = [each for each in speakers if each]
    if recording.seconds <= WHOLE_FILE_SECONDS and len(talking) <= 1:
        only = (talking or speakers or [Speech(None)])[0]
        if only.words or only.phones or not only.lines:
            if only.faults:
                raise InputError(only.faults[0].cause)
            whole = Utterance(recording.name, only.speaker, 0.0, recording.seconds)
            whole.words, whole.phones, whole.channel = only.words, only.phones, only.channel
            if only.lines:
                whole.columns["text"] = " ".join(line.label for line in only.lines)
            return [whole]
    if not talking:
        raise InputError(f"{place} has no labelled interval.")
    return [each for speech in talking for each in split(recording, speech, place)]


def split(recording: Recording, speech: Speech, place: str) -> list[Utterance]:
    """One speaker's lines, or else the stretches between their pauses.

    A fault spoils the utterances that it touches, or else stands for one of its own.
    """
    utterances = [
        Utterance("", speech.speaker, start, end, columns={"text": text})
        for start, end, text in speech.lines
    ]
    faults = list(speech.faults)
    if utterances or speech.wordless:
        wordless = [Utterance("", None, start, end) for start, end, _ in speech.wordless]
        for kind in ("words", "phones"):
            faults += distribute(getattr(speech, kind), kind, utterances, place, wordless)
    else:
        utterances = list(_between_pauses(speech, recording.seconds))
    utterances += spoil(utterances, faults)
    names = set()
    for each in utterances:
        each.speaker, each.channel = speech.speaker, speech.channel
        each.name = span_name(recording.name, each.speaker, each.start)
        if each.name in names and not each.fault:
            each.fault = f"{place}: two lines start at {each.start:.3f} s. Join them."
        names.add(each.name)
    return utterances


def span_name(recording: str, speaker: str | None, start: float) -> str:
    prefix = recording if speaker is None else f"{recording}_{speaker}"
    return f"{prefix}_{round(start * 1000):07d}"


def distribute(
    intervals: Iterable[Interval],
    kind: str,
    utterances: Sequence[Utterance],
    place: str,
    wordless: Sequence[Utterance] = (),
) -> list[Fault]:
    """Add each interval to the `words` or `phones` of the one utterance that holds it."""
    timeline, rests = _Timeline(utterances), _Timeline(wordless)
    faults = []
    for start, end, label in intervals:
        holders = timeline.holding(start, end)
        if len(holders) == 1:
            (holder,) = holders
            getattr(holder, kind).append(
                Interval(max(start, holder.start), min(end, holder.end), label)
            )
        elif holders or not rests.holding(start, end):
            fault = "lies in several utterances" if holders else "is not inside an utterance"
            cause = (
                f'{place}: "{label}" at {start:.3f} s, one of the {kind}, {fault}. '
                "Move its bounds or the utterance's."
            )
            faults.append(Fault(start, end, cause))
    return faults


def spoil(utterances: Sequence[Utterance], faults: Sequence[Fault]) -> list[Utterance]:
    """Give each fault to the utterances that it touches. Return the stretches of the others."""
    timeline = _Timeline(utterances if faults else ())
    strays: list[Utterance] = []
    for start, end, cause in sorted(faults, key=lambda fault: fault.start):
        if touched := timeline.touching(start, end):
            for each in touched:
                each.fault = each.fault or cause
        elif strays and start - strays[-1].end < PAUSE_SECONDS:
            strays[-1].end = max(strays[-1].end, end)
        else:
            strays.append(Utterance("", None, start, end, fault=cause))
    return strays


class _Timeline:
    def __init__(self, utterances: Sequence[Utterance]) -> None:
        self._ordered = sorted(utterances, key=lambda each: each.start)
        self._starts = [each.start for each in self._ordered]
        self._reach = list(accumulate((each.end for each in self._ordered), max))

    def holding(self, start: float, end: float) -> list[Utterance]:
        middle = (start + end) / 2
        first = bisect_right(self._reach, middle - _NOISE_SECONDS)
        return [
            each
            for each in self._ordered[first : bisect_right(self._starts, middle)]
            if each.start - OVERRUN_SECONDS <= start and end <= each.end + OVERRUN_SECONDS
        ]

    def touching(self, start: float, end: float) -> list[Utterance]:
        start, end = start + _NOISE_SECONDS, max(end - _NOISE_SECONDS, start + 2 * _NOISE_SECONDS)
        near = self._ordered[bisect_right(self._reach, start) : bisect_left(self._starts, end)]
        return [each for each in near if each.end > start]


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
