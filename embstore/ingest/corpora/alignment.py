"""From a recording's tiers to its utterances."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from embstore.ingest.corpora.corpus import OVERRUN_SECONDS
from embstore.ingest.corpora.textgrid import Interval, Tier
from embstore.schemas.errors import InputError, listing
from embstore.schemas.phones import SILENCES

WHOLE_FILE_SECONDS = 30.0
PAUSE_SECONDS = 0.3
MARGIN_SECONDS = 0.1

_NOISE_SECONDS = 1e-6  # What binary fractions and printing do to times that are meant to be equal.
_TIER_NAME = re.compile(r"(?:(?P<speaker>.+?)\s*-\s*)?(?P<kind>word|phone)s?", re.IGNORECASE)


@dataclass
class Utterance:
    name: str
    speaker: str | None
    start: float
    end: float
    words: list[Interval] = field(default_factory=list)
    phones: list[Interval] = field(default_factory=list)


def aligned_utterances(
    recording: str, duration: float, tiers: Sequence[Tier], place: str
) -> list[Utterance]:
    """A short file of one speaker stays whole. Any other is split at each speaker's pauses."""
    speakers = _speakers(tiers, duration, place)
    talking = [each for each in speakers if each.words or each.phones]
    if duration <= WHOLE_FILE_SECONDS and len(talking) <= 1:
        whole = (talking or speakers)[0]
        whole.name = recording
        return [whole]
    if not talking:
        raise InputError(f"{place} has no labelled word or phone.")
    return [utterance for whole in talking for utterance in _split_at_pauses(recording, whole)]


def _speakers(tiers: Sequence[Tier], duration: float, place: str) -> list[Utterance]:
    """All that each speaker says, as one utterance of the whole recording."""
    speech: dict[str | None, dict[str, list[Interval]]] = {}
    for tier in tiers:
        if match := _TIER_NAME.fullmatch(tier.name):
            kinds, kind = speech.setdefault(match["speaker"], {}), match["kind"].lower()
            if kind in kinds:
                raise InputError(
                    f'{place} has two tiers for "{tier.name}". '
                    'Name each after its speaker, as in "Ann - words".'
                )
            kinds[kind] = _speech(tier, duration, place)
    if not speech:
        names = listing(f'"{tier.name}"' for tier in tiers)
        raise InputError(
            f"{place} has no word or phone tier. Its interval tiers are {names}. "
            'Name them "words" and "phones", or "SPEAKER - words" and "SPEAKER - phones".'
        )
    return [
        Utterance("", speaker, 0.0, duration, kinds.get("word", []), kinds.get("phone", []))
        for speaker, kinds in speech.items()
    ]


def _speech(tier: Tier, duration: float, place: str) -> list[Interval]:
    """The tier's intervals without its silences, checked against each other and the audio."""
    intervals: list[Interval] = []
    reached = 0.0
    for start, end, label in tier.intervals:
        if label.lower() in SILENCES:
            continue
        if end < start:
            fault = "ends before it starts"
        elif start < reached - _NOISE_SECONDS:
            fault = "overlaps the interval before it" if intervals else "starts before the audio"
        elif end > duration + OVERRUN_SECONDS:
            fault = f"runs past the end of the audio, at {duration:.3f} s"
        else:
            intervals.append(Interval(min(start, duration), min(end, duration), label))
            reached = end
            continue
        raise InputError(f'{place}, tier "{tier.name}": "{label}" at {start:.3f} s {fault}.')
    return intervals


def _split_at_pauses(recording: str, whole: Utterance) -> Iterator[Utterance]:
    stretches: list[Utterance] = []
    tagged = [(each, True) for each in whole.words] + [(each, False) for each in whole.phones]
    for interval, is_word in sorted(tagged):
        if not stretches or interval.start - stretches[-1].end >= PAUSE_SECONDS - _NOISE_SECONDS:
            stretches.append(Utterance("", whole.speaker, interval.start, interval.end))
        stretch = stretches[-1]
        stretch.end = max(stretch.end, interval.end)
        (stretch.words if is_word else stretch.phones).append(interval)
    prefix = recording if whole.speaker is None else f"{recording}_{whole.speaker}"
    for stretch in stretches:
        stretch.start = max(0.0, round(stretch.start - MARGIN_SECONDS, 9))
        stretch.end = min(whole.end, round(stretch.end + MARGIN_SECONDS, 9))
        stretch.name = f"{prefix}_{round(stretch.start * 1000):07d}"
        yield stretch
