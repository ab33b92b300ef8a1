"""ELAN's .eaf files."""

from collections import Counter
from collections.abc import Mapping
from math import nan
from pathlib import Path, PurePosixPath
from urllib.parse import unquote
from xml.etree import ElementTree

from embstore.ingest.corpora.alignment import Interval, Recording, Tier, Utterance, utterances_of
from embstore.ingest.corpora.naming import stem
from embstore.ingest.corpora.reading import Reading
from embstore.ingest.corpora.tiers import speakers_of
from embstore.inputs.text import read_text
from embstore.schemas.errors import InputError

SUFFIXES = (".eaf",)

_Spans = dict[str, tuple[float, float]]


def claims(files: Mapping[str, Path]) -> bool:
    return ".eaf" in files


def read(recording: Recording, files: Mapping[str, Path], reading: Reading) -> list[Utterance]:
    path = files[".eaf"]
    speakers = speakers_of(read_eaf(path), recording, reading, path.name)
    return utterances_of(recording, speakers, path.name)


def read_eaf(path: Path) -> list[Tier]:
    """Every tier. An annotation that has no times of its own gets NaN, and no share of others'."""
    try:
        document = ElementTree.fromstring(read_text(path))
        if document.tag != "ANNOTATION_DOCUMENT":
            raise ValueError(f"it starts with <{document.tag}>")
        spans = _spans(document, _origin(document, path))
    except (ElementTree.ParseError, KeyError, ValueError, OverflowError) as error:
        raise InputError(
            f"{path.name} is not an ELAN file, or is damaged: {error}. Save it again in ELAN."
        ) from error
    participants = {each.get("TIER_ID"): each.get("PARTICIPANT") for each in document.iter("TIER")}
    tiers = []
    for tier in document.iter("TIER"):
        intervals = sorted(
            Interval(
                *spans.get(each.get("ANNOTATION_ID", ""), (nan, nan)),
                each.findtext("ANNOTATION_VALUE", "").strip(),
            )
            for each in tier.iterfind("ANNOTATION/*")
        )
        parent = tier.get("PARENT_REF")
        speaker = tier.get("PARTICIPANT") or (parent and participants.get(parent)) or None
        tiers.append(Tier(tier.get("TIER_ID", ""), intervals, speaker, independent=not parent))
    return tiers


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
    for tier in document.iter("TIER"):
        parents = {
            each.attrib["ANNOTATION_ID"]: each.attrib["ANNOTATION_REF"]
            for each in tier.iter("REF_ANNOTATION")
        }
        children = Counter(parents.values())
        for child, parent in parents.items():
            if children[parent] == 1 and parent in spans:
                spans[child] = spans[parent]
    return spans
