"""From a file's tiers to each speaker's speech, and a report of what was taken."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from embstore.ingest.corpora.alignment import Annotation, Recording, Speech, Tier, utterances_of
from embstore.ingest.corpora.reading import Reading
from embstore.ingest.corpora.tiers.roles import Role, roles_of
from embstore.schemas.errors import InputError, counted, listing

_USES = {"words": "for words", "phones": "for phones", "lines": "for utterances"}


def annotation_of(
    tiers: Sequence[Tier],
    recording: Recording,
    reading: Reading,
    place: str,
    ignored: Sequence[str] = (),
) -> Annotation:
    """`ignored` names the file's tiers of other kinds."""
    roles = roles_of(tiers, reading, place)
    speakers = _speakers(roles, recording, reading, place)
    talking = [each.speaker for each in speakers if each]
    in_names_only = len(talking) == 1 and all(each.form for each in roles)
    return Annotation(
        utterances_of(recording, speakers, place),
        _names(roles, tiers, ignored),
        talking[0] if in_names_only else None,
    )


def speakers_of(
    tiers: Sequence[Tier],
    recording: Recording,
    reading: Reading,
    place: str,
    *,
    named: Collection[str] = (),
    is_wordless: Callable[[str], bool] | None = None,
) -> tuple[list[Speech], dict[str, list[str]]]:
    """Each speaker's speech in the order of the tiers, and the tiers' names by their use."""
    roles = roles_of(tiers, reading, place, named)
    return _speakers(roles, recording, reading, place, is_wordless), _names(roles, tiers)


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


class TierReport:
    """Which tiers a corpus's files gave for what."""

    def __init__(self) -> None:
        self._names: dict[str, dict[str, None]] = defaultdict(dict)

    def add(self, tiers: Mapping[str, Sequence[str]]) -> None:
        for use, names in tiers.items():
            self._names[use].update(dict.fromkeys(names))

    def notes(self) -> Iterator[str]:
        shown = {use: [f'"{name}"' for name in names] for use, names in self._names.items()}
        taken = [f"{listing(shown[use], 3)} {_USES[use]}" for use in _USES if shown.get(use)]
        if taken:
            ignored = f" Ignored: {listing(shown['ignored'], 20)}." if shown.get("ignored") else ""
            yield f"Tiers taken: {'; '.join(taken)}.{ignored}"


def _speakers(
    roles: Sequence[Role],
    recording: Recording,
    reading: Reading,
    place: str,
    is_wordless: Callable[[str], bool] | None = None,
) -> list[Speech]:
    speakers = {each.speaker: Speech(each.speaker) for each in roles}
    for role in roles:
        speech, intervals = speakers[role.speaker], role.tier.intervals
        if is_wordless and role.kind == "lines":
            speech.wordless = [each for each in intervals if each.label and is_wordless(each.label)]
            intervals = [each for each in intervals if not is_wordless(each.label)]
        speech.take(role.kind, intervals, recording.seconds, f'{place}, tier "{role.tier.name}"')
    if reading.channel_per_speaker:
        assign_channels(list(speakers.values()), recording, place)
    return list(speakers.values())


def _names(
    roles: Sequence[Role], tiers: Sequence[Tier], ignored: Sequence[str] = ()
) -> dict[str, list[str]]:
    uses = {id(each.tier): each.kind for each in roles}
    names = defaultdict(list, ignored=list(ignored))
    for tier in tiers:
        names[uses.get(id(tier), "ignored")].append(tier.name)
    return names
