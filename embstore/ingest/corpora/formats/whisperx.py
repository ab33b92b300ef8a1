"""The JSON of WhisperX and Whisper: segments, with words and speakers where they were asked for."""

import re
from collections import defaultdict

from embstore.ingest.corpora.alignment import Annotation, Interval, Recording
from embstore.ingest.corpora.formats.timed_text import from_lines
from embstore.ingest.corpora.reading import Reading
from embstore.ingest.corpora.records import Entry, Files, parse_json
from embstore.schemas.errors import InputError

SUFFIXES = (".json",)

_MOST_ENTRIES = 500_000
_SEGMENTS = re.compile(r'"segments"\s*+:\s*+\[\s*+\{')
_PUNCTUATION = ' .,;:!?"“”„«»¿¡…。，、！？'


class _Word(Entry):
    word: str = ""
    text: str = ""
    start: float | None = None
    end: float | None = None


class _Segment(Entry):
    start: float
    end: float
    text: str
    speaker: str | None = None
    words: list[_Word] | None = None


class _Result(Entry):
    segments: list[object]


def claims(files: Files) -> Files:
    file = files.get(".json")
    return {".json": file} if file and file.opening and _SEGMENTS.search(file.text) else {}


def read(recording: Recording, files: Files, reading: Reading) -> Annotation:
    file = files[".json"]
    if file.text.count("{") > _MOST_ENTRIES:
        raise InputError(f"{file.name} is over the limit of {_MOST_ENTRIES:,} entries. Split it.")
    result = _Result.checked(parse_json(file.text, file.name), file.name)
    segments = []
    for number, entry in enumerate(result.segments, 1):
        with file.attempt(place := f"{file.name}, segment {number}"):
            segments.append(_Segment.checked(entry, place))
    lines = []
    words: dict[str | None, list[Interval]] = defaultdict(list)
    for segment in segments:
        speaker = segment.speaker or None
        # Numerals get no times from WhisperX. They stay in the text alone.
        words[speaker] += [
            Interval(each.start, each.end, (each.word or each.text).strip(_PUNCTUATION))
            for each in segment.words or ()
            if each.start is not None and each.end is not None
        ]
        lines.append((speaker, Interval(segment.start, segment.end, segment.text.strip())))
    return from_lines(lines, recording, reading, file.name, words)
