"""Which tiers hold whose words, phones and transcript lines."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from embstore.ingest.corpora.alignment import Recording, Speech, Tier, checked, spoken
from embstore.ingest.corpora.reading import Reading
from embstore.schemas.errors import InputError, counted, listing

_USUAL_NAMES = {
    "words": r"words?|ORT(?:-MAU)?",
    "phones": r"phones?|MAU",
    "lines": r"utterances?|transcript(?:ion)?",
}
_OPTIONS = {"words": "--word-tier", "phones": "--phone-tier", "lines": "--transcript-tier"}

_Role = tuple[str | None, str]
"""A speaker, if the tier names one, and the field of `Speech` that the tier fills."""


def speakers_of(
    tiers: Sequence[Tier], recording: Recording, reading: Reading, place: str
) -> list[Speech]:
    """Each speaker's checked intervals, in the order of the tiers."""
    roles = _roles(tiers, reading, place)
    speakers = {speaker: Speech(speaker) for speaker, _ in roles}
    for (speaker, kind), tier in roles.items():
        intervals = spoken(tier.intervals, kind)
        where = f'{place}, tier "{tier.name}"'
        setattr(speakers[speaker], kind, checked(intervals, recording.seconds, where))
    has_words = {speaker for speaker, kind in roles if kind == "words"}
    for each in speakers.values():
        if has_words and each.phones and each.speaker not in has_words:
            raise InputError(
                f'{place} has no word tier to go with "{roles[each.speaker, "phones"].name}". '
                f'{_inventory(tiers)} Name each pair "SPEAKER - words" and "SPEAKER - phones".'
            )
    if reading.channel_per_speaker:
        assign_channels(list(speakers.values()), recording, place)
    return list(speakers.values())


def assign_channels(speakers: list[Speech], recording: Recording, place: str) -> None:
    if len(speakers) != recording.channels:
        speakers = [each for each in speakers if each]  # Such as FAVE's empty "Noise" tiers.
    if len(speakers) != recording.channels:
        raise InputError(
            f"{place} has {counted(len(speakers), 'speaker')} and {recording.path.name} has "
            f"{counted(recording.channels, 'channel')}, so --channel-per-speaker does not fit."
        )
    for channel, each in enumerate(speakers):
        each.channel = channel


def _roles(tiers: Sequence[Tier], reading: Reading, place: str) -> dict[_Role, Tier]:
    chosen = {
        "words": reading.word_tier,
        "phones": reading.phone_tier,
        "lines": reading.transcript_tier,
    }
    found = [
        (role, tier)
        for number, tier in enumerate(tiers, 1)
        if (role := _role(tier, number, chosen, reading.speaker_tiers))
    ]
    if not found and not reading.speaker_tiers:
        found = [((each.speaker, "lines"), each) for each in tiers if _is_transcript(each)]
    roles: dict[_Role, Tier] = {}
    for role, tier in found:
        if (other := roles.setdefault(role, tier)) is not tier:
            raise InputError(
                f'{place} has two tiers for one speaker\'s {role[1]}: "{other.name}" and '
                f'"{tier.name}". {_inventory(tiers)} Choose one by name or number with '
                f'{_OPTIONS[role[1]]}, or name each after its speaker, as in "Ann - words".'
            )
    for kind, name in chosen.items():
        if name and all(kind != filled for _, filled in roles):
            raise InputError(
                f'{place} has no tier "{name}" for {_OPTIONS[kind]}. {_inventory(tiers)}'
            )
    if not roles:
        raise InputError(
            f"{place} has no word or phone tier. {_inventory(tiers)} Say what they hold with "
            "--word-tier, --phone-tier or --transcript-tier, or with --speaker-tier '*' if each "
            "is the transcript of the speaker whose name it has."
        )
    return roles


def _role(
    tier: Tier, number: int, chosen: dict[str, str | None], speaker_tiers: Sequence[str]
) -> _Role | None:
    for kind, name in chosen.items():
        if name == str(number):
            return _named(tier, kind, _USUAL_NAMES[kind]) or (tier.speaker, kind)
        if name and (role := _named(tier, kind, re.escape(name))):
            return role
    for kind, name in chosen.items():
        if not name and (role := _named(tier, kind, _USUAL_NAMES[kind])):
            return role
    if any(tier.name == each or fnmatchcase(tier.name, each) for each in speaker_tiers):
        return tier.speaker or tier.name, "lines"
    return None


def _named(tier: Tier, kind: str, name: str) -> _Role | None:
    """Takes `name`, the aligners' `SPEAKER - name`, and ELAN's `name@SPEAKER`."""
    pattern = rf"(?:(?P<before>.+?)\s*-\s*)??(?:{name})(?:@(?P<after>.+))?"
    match = re.fullmatch(pattern, tier.name, re.IGNORECASE)
    if match is None or (name == _USUAL_NAMES["phones"] and _is_other_maus_tier(tier)):
        return None
    return tier.speaker or match["before"] or match["after"], kind


def _is_other_maus_tier(tier: Tier) -> bool:
    """KAN-MAU and its like are not the phones of a speaker called KAN."""
    return re.fullmatch(r"[A-Z]{3}-MAU", tier.name) is not None


def _is_transcript(tier: Tier) -> bool:
    return tier.independent and tier.speaker is not None and bool(tier.intervals)


def _inventory(tiers: Sequence[Tier]) -> str:
    names = (f'"{tier.name}" ({number})' for number, tier in enumerate(tiers, 1))
    return f"Its interval tiers are {listing(names, 12)}."
