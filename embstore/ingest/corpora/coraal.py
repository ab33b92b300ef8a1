"""The Corpus of Regional African American Language: its transcripts, markup and metadata."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate, dropwhile
from pathlib import Path

import polars as pl

from embstore.ingest.corpora.alignment import (
    OVERRUN_SECONDS,
    Interval,
    Recording,
    Speech,
    Tier,
    Utterance,
    split,
)
from embstore.ingest.corpora.corpus import Corpus
from embstore.ingest.corpora.elan import read_eaf
from embstore.ingest.corpora.metadata import CORAAL_KEYS, apply_metadata
from embstore.ingest.corpora.reading import Reading
from embstore.ingest.corpora.records import read_lines
from embstore.ingest.corpora.textgrid import read_textgrid
from embstore.ingest.corpora.tiers import speakers_of
from embstore.ingest.corpora.tree import Tree
from embstore.inputs.sheets import SHEET_SUFFIXES, read_sheet
from embstore.schemas.errors import InputError, listing
from embstore.schemas.phones import UNKNOWN_WORD

SUFFIXES = (".txt", ".textgrid", ".eaf")

_FLAGS = ("interviewee", "overlapped", "redacted")
_HEADER = "Line Spkr StTime Content EnTime"
_FILE_NAME = re.compile(r"[A-Z]{3}_se\d_ag\d_[a-z]_\d+_\d+", re.IGNORECASE)
_REDACTED = re.compile(r"/?\bRD-[A-Z]+(?:-\d+)?/?(?:'s)?", re.IGNORECASE)
_UNINTELLIGIBLE = re.compile(r"/(?:\?+|unintelligible|inaudible)/", re.IGNORECASE)
_NOT_SPOKEN = re.compile(r"<[^<>]*>|\([^()]*\)")


def claims(files: Mapping[str, Path]) -> bool:
    if any(_FILE_NAME.fullmatch(files[each].stem) for each in SUFFIXES if each in files):
        return True
    if ".txt" not in files or not files[".txt"].is_file():
        return False
    with files[".txt"].open("rb") as file:
        return b"Spkr\tStTime" in file.read(64)


def read(recording: Recording, files: Mapping[str, Path], reading: Reading) -> list[Utterance]:
    speakers = _speakers(recording, files, reading)
    place = next(files[suffix].name for suffix in SUFFIXES if suffix in files)
    interviewee = recording.path.stem.rpartition("_")[0].casefold()
    if all((each.speaker or "").casefold() != interviewee for each in speakers):
        raise InputError(
            f"{place} has no interviewee. CORAAL's is the file's name less its last field, and the "
            f"speakers are {listing(each.speaker for each in speakers)}. Rename the files."
        )
    utterances = []
    for speech in speakers:
        others = _Talk([each for each in speakers if each is not speech])
        for each in split(recording, speech, place):
            text = str(each.columns.get("text") or " ".join(word.label for word in each.words))
            heard = each.words or [Interval(each.start, each.end, text)]
            each.columns |= {
                "interviewee": (speech.speaker or "").casefold() == interviewee,
                "overlapped": "[" in text or "]" in text or any(map(others.overlaps, heard)),
                "redacted": _REDACTED.search(text) is not None,
            }
            utterances.append(each)
    return sorted(utterances, key=lambda each: each.start)


def is_coraal(utterances: pl.DataFrame) -> bool:
    return all(flag in utterances for flag in _FLAGS)


def without_markup(text: str) -> str:
    """What was said. Speech that was redacted or not understood becomes the unknown word."""
    text = _NOT_SPOKEN.sub(" ", re.sub(r"[\[\]]", "", text))
    for unknown in (_REDACTED, _UNINTELLIGIBLE):
        text = unknown.sub(f" {UNKNOWN_WORD} ", text)
    return text.replace("/", "")


def with_metadata(corpus: Corpus, tree: Tree) -> Corpus:
    """Add the columns of the tables that come with each component, such as DCB_metadata.txt."""
    if not is_coraal(corpus.utterances):
        return corpus
    sheets = [
        read_sheet(path, as_text=CORAAL_KEYS)
        for path in tree.files
        if "metadata" in path.stem.lower() and path.suffix.lower() in (".txt", *SHEET_SUFFIXES)
    ]
    sheets = [each for each in sheets if all(key in each for key in CORAAL_KEYS)]
    return apply_metadata(corpus, pl.concat(sheets, how="diagonal_relaxed")) if sheets else corpus


def _speakers(recording: Recording, files: Mapping[str, Path], reading: Reading) -> list[Speech]:
    """Lines from the first file that has them, with words and phones if the TextGrid is aligned."""
    reading = replace(reading, speaker_tiers=reading.speaker_tiers or ("*",))
    readers = {".txt": _read_transcript, ".textgrid": read_textgrid, ".eaf": read_eaf}
    present = [suffix for suffix in readers if suffix in files]
    speakers: dict[str | None, Speech] = {}
    for suffix in [each for each in present if each != ".eaf"] or present:
        path = files[suffix]
        for found in speakers_of(readers[suffix](path), recording, reading, path.name):
            lines = [each for each in found.lines if re.search(r"\w", without_markup(each.label))]
            earlier = speakers.get(found.speaker)
            speakers[found.speaker] = replace(found, lines=earlier.lines if earlier else lines)
    return list(speakers.values())


def _read_transcript(path: Path) -> list[Tier]:
    names = _HEADER.lower().split()
    lines = list(dropwhile(lambda line: line.text.lower().split() != names, read_lines(path)))
    if not lines:
        raise InputError(f'{path.name} lacks the header of a CORAAL transcript, "{_HEADER}".')
    tiers = defaultdict(list)
    for line in lines[1:]:
        _, speaker, start, text, end = line.fields(_HEADER, "\t")
        tiers[speaker].append(Interval(line.number(start), line.number(end), text))
    return [Tier(speaker, sorted(intervals)) for speaker, intervals in tiers.items()]


class _Talk:
    """When any of some speakers is talking."""

    def __init__(self, speakers: list[Speech]) -> None:
        spans = sorted(span for each in speakers for span in each.words or each.lines)
        self._starts = [span.start for span in spans]
        self._reach = [0.0, *accumulate((span.end for span in spans), max)]

    def overlaps(self, span: Interval) -> bool:
        begun = bisect_left(self._starts, span.end - OVERRUN_SECONDS)
        return self._reach[begun] > span.start + OVERRUN_SECONDS
