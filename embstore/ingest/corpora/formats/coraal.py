"""The Corpus of Regional African American Language: its transcripts, markup and metadata."""

import re
from collections import defaultdict
from dataclasses import replace
from itertools import dropwhile
from math import inf, isfinite, nan

import polars as pl

from embstore.english.phones import UNKNOWN_WORD
from embstore.ingest.corpora.alignment import Annotation, Interval, Recording, Speech, Tier, split
from embstore.ingest.corpora.corpus import Corpus
from embstore.ingest.corpora.formats import textgrid
from embstore.ingest.corpora.formats.elan import parse_eaf
from embstore.ingest.corpora.reading import Reading
from embstore.ingest.corpora.records import AnnotationFile, Files, Line, having, opening_with
from embstore.ingest.corpora.sheet_columns import apply_metadata
from embstore.ingest.corpora.tiers.affixes import could_be_speaker
from embstore.ingest.corpora.tiers.speech import speakers_of
from embstore.ingest.corpora.tree import Tree
from embstore.inputs.metadata import CORAAL_KEYS
from embstore.inputs.sheets import SHEET_SUFFIXES, read_sheet
from embstore.schemas.errors import InputError, listing

SUFFIXES = (".txt", ".textgrid", ".eaf")

_HEADER = "Line Spkr StTime Content EnTime"
_OPENING = re.compile(r"Spkr\tStTime")
_PARTICIPANT = r"[A-Z]{3}_se\d_ag\d_[a-z]_\d+"
_FILE_NAME = re.compile(rf"{_PARTICIPANT}_\d+\.\w+", re.IGNORECASE)
# The corpus's own alignments write rdx.
_REDACTED = re.compile(r"/?\b(?:RD-[A-Z]+(?:-\d+)?|RDX\b)/?(?:'s)?", re.IGNORECASE)
_UNINTELLIGIBLE = re.compile(r"/(?:\?+|unintelligible|inaudible)/", re.IGNORECASE)
_NOT_SPOKEN = re.compile(r"<[^<>]*>|\([^()]*\)")


def claims(files: Files) -> Files:
    ours = preferred(files)
    named = any(_FILE_NAME.fullmatch(each.name) for each in ours.values())
    return ours if named or opening_with(ours, _OPENING, ".txt") else {}


def preferred(files: Files) -> Files:
    """The corpus has each transcript in three forms. Only a TextGrid may add to the first."""
    return having(files, ".txt", ".textgrid") or having(files, ".eaf")


def read(recording: Recording, files: Files, reading: Reading) -> Annotation:
    speakers, tiers = _speakers(recording, files, reading)
    place = " with ".join(file.name for file in files.values())
    interviewee = recording.path.stem.rpartition("_")[0].casefold()
    if all((each.speaker or "").casefold() != interviewee for each in speakers):
        raise InputError(
            f"{place} has no interviewee. CORAAL's is the file's name less its last field, and the "
            f"speakers are {listing(each.speaker for each in speakers)}. Rename the files."
        )
    utterances = [each for speech in speakers for each in split(recording, speech, place)]
    for each in utterances:
        line = str(each.columns.get("text", ""))
        said = " ".join([line, *(word.label for word in each.words)])
        each.columns |= {
            "interviewee": (each.speaker or "").casefold() == interviewee,
            "overlapped": "[" in line or "]" in line or None,  # Otherwise the times decide.
            "redacted": _REDACTED.search(said) is not None,
        }
    return Annotation(sorted(utterances, key=lambda each: each.start), tiers)


def is_coraal(utterances: pl.DataFrame) -> bool:
    return "interviewee" in utterances and "redacted" in utterances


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
    if not sheets:
        return corpus.noting(*_possible_interviewees(corpus.utterances))
    return with_interviewees(apply_metadata(corpus, pl.concat(sheets, how="diagonal_relaxed")))


def with_interviewees(corpus: Corpus) -> Corpus:
    """The metadata has a row for each of a file's interviewees, the primary one or not."""
    utterances, speaker = corpus.utterances, pl.col("speaker")
    if not is_coraal(utterances) or "Primary.Spkr" not in utterances:
        return corpus
    listed = pl.col("Primary.Spkr").is_not_null() & ~speaker.str.contains("_int_")
    if "Interviewer.Code" in utterances:
        listed &= speaker.ne_missing(pl.col("Interviewer.Code").cast(pl.String))
    return corpus.with_columns(pl.col("interviewee") | listed)


def _possible_interviewees(utterances: pl.DataFrame) -> list[str]:
    others = utterances.filter(~pl.col("interviewee"), pl.col("speaker").str.contains(_PARTICIPANT))
    names = others.select(pl.format("{} in {}", "speaker", "recording")).to_series().unique().sort()
    note = (
        f"Only CORAAL's metadata tells whether these are interviewees too: {listing(names, 3)}. "
        "Put its table in the corpus's folder."
    )
    return [note] if len(names) else []


def _speakers(
    recording: Recording, files: Files, reading: Reading
) -> tuple[list[Speech], dict[str, list[str]]]:
    """Lines from the first file that has them, with words and phones if the TextGrid is aligned."""
    speakers: dict[str | None, Speech] = {}
    names: dict[str, list[str]] = {}
    for suffix, file in files.items():
        tiers = _tiers(suffix, file)
        if suffix == ".txt":
            own = replace(reading, word_tier=None, phone_tier=None, transcript_tier=None)
            people: tuple[str, ...] = ("*",)
        else:
            own, people = reading, tuple(each.name for each in tiers if could_be_speaker(each.name))
        own = replace(own, speaker_tiers=reading.speaker_tiers or people)
        found, taken = speakers_of(tiers, recording, own, file.name, is_wordless=_is_wordless)
        names = names if suffix == ".txt" else taken
        if len(found) == 1 == len(speakers):  # The tiers of a lone speaker need no name.
            found[0].speaker = found[0].speaker or next(iter(speakers))
        for each in found:
            if each.speaker is None and speakers:
                raise InputError(
                    f'{file.name} does not say who speaks. Name its tiers "SPEAKER - words" and '
                    '"SPEAKER - phones".'
                )
            first = speakers.setdefault(each.speaker, each)
            if first is not each and (each.words or each.phones):
                first.words, first.phones = each.words, each.phones
                first.faults += each.faults
    return list(speakers.values()), names


def _is_wordless(line: str) -> bool:
    return re.search(r"\w", without_markup(line)) is None


def _tiers(suffix: str, file: AnnotationFile) -> list[Tier]:
    if suffix != ".txt":
        return parse_eaf(file) if suffix == ".eaf" else textgrid.parse_textgrid(file)[0]
    names = _HEADER.lower().split()
    lines = list(dropwhile(lambda line: line.text.lower().split() != names, file.lines()))
    if not lines:
        raise InputError(f'{file.name} lacks the header of a CORAAL transcript, "{_HEADER}".')
    tiers = defaultdict(list)
    for line in lines[1:]:
        with file.attempt(line.place):
            _, speaker, start, text, end = line.fields(_HEADER, "\t")
            tiers[speaker].append(Interval(_time(line, start), _time(line, end), text))
    return [Tier(speaker, sorted(own, key=_place)) for speaker, own in tiers.items()]


def _time(line: Line, field: str) -> float:
    """A line without a time is a fault of its own utterance."""
    try:
        return line.number(field)
    except InputError:
        return nan


def _place(line: Interval) -> float:
    return next(filter(isfinite, (line.start, line.end)), inf)
