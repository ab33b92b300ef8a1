"""ELAN's .eaf files."""

from collections import Counter
from math import isnan, nan
from pathlib import Path, PurePosixPath
from urllib.parse import unquote
from xml.etree import ElementTree

from embstore.ingest.corpora.alignment import Annotation, Interval, Recording, Tier
from embstore.ingest.corpora.naming import stem
from embstore.ingest.corpora.reading import Reading
from embstore.ingest.corpora.records import AnnotationFile, Files, having
from embstore.ingest.corpora.tiers.speech import annotation_of
from embstore.schemas.errors import InputError

SUFFIXES = (".eaf",)

_MOST_TAGS = 3_000_000

_Spans = dict[str, tuple[float, float]]


def claims(files: Files) -> Files:
    return having(files, ".eaf")


def read(recording: Recording, files: Files, reading: Reading) -> Annotation:
    return annotation_of(parse_eaf(files[".eaf"]), recording, reading, files[".eaf"].name)


def parse_eaf(file: AnnotationFile) -> list[Tier]:
    """Every tier. An annotation that has no times of its own gets NaN, and no share of others'."""
    if file.text.count("<") > _MOST_TAGS:
        raise InputError(f"{file.name} is over the limit of {_MOST_TAGS:,} XML tags. Split it.")
    try:
        document = ElementTree.fromstring(file.text)
        if document.tag != "ANNOTATION_DOCUMENT":
            raise ValueError(f"it starts with <{document.tag}>")
        spans = _spans(document, _origin(document, file.path))
    except (ElementTree.ParseError, KeyError, ValueError, OverflowError) as error:
        raise InputError(
            f"{file.name} is not an ELAN file, or is damaged: {error}. Save it again in ELAN."
        ) from error
    participants: dict[str | None, str] = {}
    tiers = []
    for tier in _parents_first(document):
        name, parent = tier.get("TIER_ID", ""), tier.get("PARENT_REF")
        participants[name] = tier.get("PARTICIPANT", "").strip() or participants.get(parent, "")
    for tier in document.iter("TIER"):
        name = tier.get("TIER_ID", "")
        intervals = [
            Interval(
                *spans.get(each.get("ANNOTATION_ID", ""), (nan, nan)),
                each.findtext("ANNOTATION_VALUE", "").strip(),
            )
            for each in tier.iterfind("ANNOTATION/*")
        ]
        untimed = sum(isnan(each.start + each.end) for each in intervals)
        symbolic = tier.find("ANNOTATION/REF_ANNOTATION") is not None
        timed = not untimed or (not symbolic and untimed < len(intervals) / 2)
        ordered, is_top = intervals if untimed else sorted(intervals), not tier.get("PARENT_REF")
        tiers.append(Tier(name, ordered, participants[name] or None, is_top, timed))
    return tiers


def _parents_first(document: ElementTree.Element) -> list[ElementTree.Element]:
    parents = {each.get("TIER_ID"): each.get("PARENT_REF") for each in document.iter("TIER")}

    def depth(tier: ElementTree.Element) -> int:
        name, steps = tier.get("PARENT_REF"), 0
        while name and steps < 20:  # A damaged file may have a circle.
            name, steps = parents.get(name), steps + 1
        return steps

    return sorted(document.iter("TIER"), key=depth)


def _origin(document: ElementTree.Element, path: Path) -> int:
    """How many milliseconds into the audio ELAN's clock starts."""

    def is_ours(media: ElementTree.Element) -> tuple[bool, bool]:
        linked = PurePosixPath(unquote(media.get("MEDIA_URL", "")))
        return media.get("MIME_TYPE", "").startswith("audio"), stem(linked) == stem(path)

    media = max(document.iter("MEDIA_DESCRIPTOR"), key=is_ours, default=None)
    return 0 if media is None else int(media.get("TIME_ORIGIN", 0))


def _spans(document: ElementTree.Element, origin: int) -> _Spans:
    times = {
        slot.get("TIME_SLOT_ID"): (float(slot.get("TIME_VALUE", nan)) + origin) / 1000
        for slot in document.iter("TIME_SLOT")
    }
    spans = {
        each.attrib["ANNOTATION_ID"]: (
            times[each.attrib["TIME_SLOT_REF1"]],
            times[each.attrib["TIME_SLOT_REF2"]],
        )
        for each in document.iter("ALIGNABLE_ANNOTATION")
    }
    # An only child, such as the text under a reference number, lasts as long as its parent.
    for tier in _parents_first(document):
        parents = {
            each.attrib["ANNOTATION_ID"]: each.attrib["ANNOTATION_REF"]
            for each in tier.iter("REF_ANNOTATION")
        }
        children = Counter(parents.values())
        for child, parent in parents.items():
            if children[parent] == 1 and parent in spans:
                spans[child] = spans[parent]
    return spans
