"""Which tiers hold whose words, phones and transcript lines. See docs/corpora.md."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from embstore.ingest.corpora.alignment import Interval, Tier, spoken
from embstore.ingest.corpora.reading import Reading
from embstore.ingest.corpora.tiers.affixes import (
    LOOSE_FORMS,
    SPARE_NAMES,
    USUAL_NAMES,
    could_be_speaker,
    could_be_transcript,
    describes_tier,
    names_a_kind,
    parse_name,
)
from embstore.inputs.text import composed
from embstore.schemas.errors import InputError, listing

_MOST_TIERS = 1000
_OPTIONS = {"words": "--word-tier", "phones": "--phone-tier", "lines": "--transcript-tier"}


@dataclass(eq=False)
class Role:
    tier: Tier
    kind: str
    """The field of `Speech` that the tier fills."""
    speaker: str | None
    form: str | None = None
    """How the speaker stands in the tier's name, where nothing else vouches for them."""
    spare: bool = False


def roles_of(
    tiers: Sequence[Tier], reading: Reading, place: str, named: Collection[str] = ()
) -> list[Role]:
    """At most one tier for each speaker and kind, in the file's order. `named` are speakers."""
    if len(tiers) > _MOST_TIERS:
        raise InputError(f"{place} is over the limit of {_MOST_TIERS:,} tiers. Split it.")
    options = (reading.word_tier, reading.phone_tier, reading.transcript_tier)
    chosen = {kind: composed(name) for kind, name in zip(_OPTIONS, options, strict=True) if name}
    people = [composed(each) for each in reading.speaker_tiers]
    roles = [
        role
        for number, tier in enumerate(tiers, 1)
        if (role := _by_name(tier, number, chosen, people, named))
        and (tier.timed or role.kind in chosen)
    ]
    if len(roles) < len(tiers) or any(each.speaker or each.kind == "lines" for each in roles):
        roles = _with_real_speakers(roles, chosen)
        if not people and "lines" not in chosen:
            roles = _as_labbcat_has_them(roles, _rest(tiers, roles), "words" in chosen)
            roles += _transcripts(roles, _rest(tiers, roles))
    roles = _without_spares(roles)
    _require_one_reading(roles, tiers, chosen, place)
    if not chosen and not people and not named:
        _require_no_other_speaker(roles, tiers, place)
    order = {id(tier): number for number, tier in enumerate(tiers)}
    return sorted(roles, key=lambda role: order[id(role.tier)])


def _by_name(
    tier: Tier, number: int, chosen: dict[str, str], people: Sequence[str], named: Collection[str]
) -> Role | None:
    def is_person(name: str) -> bool:
        return any(name == each or fnmatchcase(name, each) for each in people)

    def role(kind: str, pattern: str, *, spare: bool = False) -> Role | None:
        if (name := parse_name(tier.name, pattern)) is None:
            return None
        affix, form = name
        if tier.speaker and affix and affix.casefold() != tier.speaker.casefold():
            if form in LOOSE_FORMS and len(affix) > 2:  # Such as word-gloss, but not A_word.
                return None
            spare = spare or describes_tier(affix)
        sure = tier.speaker or not affix or form == "elan" or affix in named or affix in people
        return Role(tier, kind, tier.speaker or affix, None if sure else form, spare)

    for kind, name in chosen.items():
        if name == str(number):
            found = role(kind, USUAL_NAMES[kind])
            return Role(tier, kind, found.speaker if found else tier.speaker)
        if found := role(kind, re.escape(name)):
            return found
    for names in (USUAL_NAMES, SPARE_NAMES):
        for kind, pattern in names.items():
            if kind not in chosen and (found := role(kind, pattern, spare=names is SPARE_NAMES)):
                if found.form in LOOSE_FORMS and is_person(tier.name):
                    break
                return found
    return Role(tier, "lines", tier.speaker or tier.name) if is_person(tier.name) else None


def _with_real_speakers(roles: list[Role], chosen: Collection[str]) -> list[Role]:
    """Decide whether the X of a tier such as "X - words" is a speaker.

    If not, the tier is ignored where another gives the same kind, and else has no speaker. Words
    and phones of such an X beside plain ones are a second alignment, so the user must choose.
    """
    groups = defaultdict(list)
    for each in roles:
        groups[each.speaker].append(each)
    bare = groups.get(None, [])
    paired = [each for group in groups.values() if len(group) > 1 for each in group]
    kept = []
    for name, group in groups.items():
        first, alone = group[0], len(group) == 1
        if not name or not all(each.form for each in group):
            kept += group
        elif alone and first.form in LOOSE_FORMS:
            continue
        elif _is_description(name, group, roles) or any(
            _repeats(each, _like(each, bare)) for each in group
        ):
            for each in group:
                rivals = [r for r in _like(each, roles) if not describes_tier(r.speaker or "")]
                is_version = not alone and each.kind not in chosen and bare
                if is_version or not rivals:
                    kept.append(Role(each.tier, each.kind, None, spare=each.spare))
        else:
            hosts = bare if first.form == "standard" else bare + paired
            if not (alone and hosts and _share_inside(first, hosts) > 0.9):
                kept += group
    return kept


def _is_description(affix: str, own: Sequence[Role], roles: Sequence[Role]) -> bool:
    """A "Target" with words and phones where nobody else speaks is a person all the same."""
    if not describes_tier(affix):
        return False
    others = [each for each in roles if each not in own]
    apart = len(own) > 1 and others and _share_inside(own[0], others) < 0.5
    return not (apart and could_be_transcript(affix))


def _like(role: Role, others: Iterable[Role]) -> list[Role]:
    return [each for each in others if each.kind == role.kind and each is not role]


def _repeats(role: Role, hosts: Iterable[Role]) -> bool:
    """Whether most of its labels are also on one of the other tiers, at the same time."""
    own = _said(role)
    for host in hosts:
        pairs = zip(own, _at(own, _said(host)), strict=True)
        if sum(a.label.lower() == b.label.lower() for a, b in pairs if b) > len(own) / 2:
            return True
    return False


def _as_labbcat_has_them(roles: list[Role], rest: list[Tier], words_chosen: bool) -> list[Role]:
    """There "transcript" holds words, and the utterances' tier has the speaker's name."""
    for each in [role for role in roles if "transcript" in role.tier.name.lower()]:
        own = [role for role in roles if role.speaker == each.speaker and role is not each]
        words = _said(each)
        if each.tier.speaker or not words or any(" " in word.label for word in words):
            continue
        whole = [tier for tier in rest if _spells_out(tier, words)]
        if each.kind == "lines" and not words_chosen and all(r.kind != "words" for r in own):
            longer = any(len(spoken(tier.intervals, "lines")) < len(words) for tier in whole)
            if longer or any(role.spare or role.kind == "lines" for role in own):
                each.kind = "words"
        name = whole[0].name if len(whole) == 1 else ""
        if each.kind == "words" and could_be_speaker(name) and each.speaker in (None, name):
            for role in (each, *own):
                role.speaker, role.form = name, None
            roles = [*roles, Role(whole[0], "lines", name, spare=True)]
            rest = _rest(rest, roles)
    return roles


def _spells_out(tier: Tier, words: Sequence[Interval]) -> bool:
    """Whether the tier's labels are nearly all of the words, at their time, and little else."""
    lines = spoken(tier.intervals, "lines")
    pairs = zip(words, _at(words, lines), strict=True)
    found = sum(word.label.lower() in line.label.lower() for word, line in pairs if line)
    return found >= 0.8 * max(len(words), sum(len(line.label.split()) for line in lines))


def _transcripts(roles: Sequence[Role], rest: Sequence[Tier]) -> list[Role]:
    """ELAN's top-level tiers, for the participants who have no tier of a known name."""
    heard = {each.speaker for each in roles if not each.spare or each.kind != "phones"}
    tops = [
        tier
        for tier in rest
        if tier.independent and tier.timed and tier.intervals and could_be_transcript(tier.name)
    ]
    eponyms = {tier.speaker for tier in tops if tier.speaker == tier.name}
    found = []
    for tier in tops:
        if tier.speaker is None:  # Where tiers are named after participants, so is this one.
            if eponyms and could_be_speaker(tier.name) and tier.name not in heard:
                found.append(Role(tier, "lines", tier.name))
        elif tier.speaker not in heard and (tier.speaker not in eponyms or tier.name in eponyms):
            found.append(Role(tier, "lines", tier.speaker))
    return found


def _without_spares(roles: list[Role]) -> list[Role]:
    """A spare name yields to a usual one, and "segments" are phones only if they are short."""

    def stands(role: Role) -> bool:
        own = [each for each in roles if each.speaker == role.speaker and each is not role]
        if any(not each.spare for each in _like(role, own)):
            return False
        if "segment" not in role.tier.name.lower():
            return True
        phones = _said(role)
        short = sum(end - start < 0.5 and " " not in label for start, end, label in phones)
        return bool(own) and short >= 0.8 * len(phones)

    return [each for each in roles if not each.spare or stands(each)]


def _require_one_reading(
    roles: Sequence[Role], tiers: Sequence[Tier], chosen: dict[str, str], place: str
) -> None:
    taken: dict[tuple[str | None, str], Role] = {}
    for each in roles:
        if (other := taken.setdefault((each.speaker, each.kind), each)) is not each:
            raise InputError(
                f'{place} has two tiers for one speaker\'s {each.kind}: "{other.tier.name}" and '
                f'"{each.tier.name}". {_inventory(tiers)} Choose one by name or number with '
                f'{_OPTIONS[each.kind]}, or name each after its speaker, as in "Ann - words".'
            )
    kinds = {each.kind for each in roles}
    for kind, name in chosen.items():
        if kind not in kinds:
            raise InputError(
                f'{place} has no tier "{name}" for {_OPTIONS[kind]}. {_inventory(tiers)}'
            )
    if not roles:
        raise InputError(
            f"{place} has no word or phone tier. {_inventory(tiers)} Say what they hold with "
            "--word-tier, --phone-tier or --transcript-tier, or with --speaker-tier '*' if each "
            "is the transcript of the speaker whose name it has."
        )
    for each in roles:
        if not each.tier.timed:
            raise InputError(
                f'{place}: the tier "{each.tier.name}" has no times of its own. Leave out '
                f"{_OPTIONS[each.kind]}, and run embstore align on its transcript."
            )
        lacks_words = "words" in kinds and (each.speaker, "words") not in taken
        if each.kind == "phones" and lacks_words and _said(each):
            raise InputError(
                f'{place} has no word tier to go with "{each.tier.name}". {_inventory(tiers)} '
                'Name each pair "SPEAKER - words" and "SPEAKER - phones".'
            )


def _require_no_other_speaker(roles: Sequence[Role], tiers: Sequence[Tier], place: str) -> None:
    """A tier that may be a person's, and has labels where nobody else speaks."""
    speakers = {each.speaker for each in roles}
    for tier in _rest(tiers, roles):
        by_name = could_be_speaker(tier.name.partition("@")[0])
        by_place = (tier.speaker or tier.independent) and could_be_transcript(tier.name)
        unheard = tier.timed and (tier.speaker is None or tier.speaker not in speakers)
        role = Role(tier, "lines", None)
        if unheard and (by_name or by_place) and _share_inside(role, roles) < 0.5:
            unnamed = [each for each in roles if not names_a_kind(each.tier.name)]
            options = (f"--speaker-tier '{each.tier.name}'" for each in (*unnamed, role))
            raise InputError(
                f'{place}: the tier "{tier.name}" has labels where nobody else speaks, so it may '
                f"be a speaker. If so, add {' '.join(options)}. If not, name the tiers to read, "
                f"as in {_OPTIONS[roles[0].kind]} {_stem(roles[0])}."
            )


def _stem(role: Role) -> str:
    return repr(role.tier.name.replace(role.speaker or "", "").strip(" -_@") or role.tier.name)


def _share_inside(role: Role, others: Iterable[Role]) -> float:
    """Of its intervals, those that have time in common with one of the others'."""
    own = _said(role)
    inside = [False] * len(own)
    for other in others:
        theirs = _said(other)
        starts = [each.start for each in theirs]
        for number, (start, end, _) in enumerate(own):
            last = bisect_right(starts, end - 0.001) - 1
            inside[number] |= last >= 0 and theirs[last].end > start + 0.001
    return sum(inside) / len(own) if own else 1.0


def _at(intervals: Sequence[Interval], others: Sequence[Interval]) -> list[Interval | None]:
    """For each interval, that of the others which holds its middle."""
    starts = [each.start for each in others]
    middles = ((each.start + each.end) / 2 for each in intervals)
    places = ((bisect_right(starts, middle) - 1, middle) for middle in middles)
    return [others[at] if at >= 0 and middle <= others[at].end else None for at, middle in places]


def _said(role: Role) -> list[Interval]:
    return spoken(role.tier.intervals, role.kind)


def _rest(tiers: Sequence[Tier], roles: Sequence[Role]) -> list[Tier]:
    taken = {id(each.tier) for each in roles}
    return [tier for tier in tiers if id(tier) not in taken]


def _inventory(tiers: Sequence[Tier]) -> str:
    names = (f'"{tier.name}" ({number})' for number, tier in enumerate(tiers, 1))
    return f"Its interval tiers are {listing(names, 12)}."
