"""Subtitles as SubRip (.srt) and WebVTT (.vtt)."""

import html
import re
from collections.abc import Iterator

from embstore.ingest.corpora.alignment import Annotation, Interval, Recording
from embstore.ingest.corpora.formats.timed_text import from_lines
from embstore.ingest.corpora.reading import Reading
from embstore.ingest.corpora.records import AnnotationFile, Files, Line, having, opening_with

SUFFIXES = (".vtt", ".srt", ".txt")

_TIME = r"\d{1,6}(?::\d\d?){1,2}(?:[.,]\d{1,9})?"
_TIMING = re.compile(rf"^[ \t]*({_TIME})[ \t]*-->[ \t]*({_TIME})(?!\S)", re.MULTILINE)
_MEANT_AS_TIMING = re.compile(
    r"\s*+\d++:[\d:]++[.,]\d++\W++\d++:\d|.{0,30}\d\s*+-->|.{0,30}-->\s*+\d"
)
# WebVTT's voices, and the labels that WhisperX puts before a line.
_VOICE = re.compile(r"<v(?:\.[^\s<>]*+)?\s++([^<>]++)>|^\[?(SPEAKER_\d++)\]?:")
_STYLE = re.compile(
    r"</?(?:[biuvc]|font|lang|ruby|rt)\b[^<>]*+>|<\d[\d:.]*+>|\{\\[^{}]*+\}", re.IGNORECASE
)


def claims(files: Files) -> Files:
    return having(files, ".vtt") or having(files, ".srt") or opening_with(files, _TIMING, ".txt")


def read(recording: Recording, files: Files, reading: Reading) -> Annotation:
    (file,) = files.values()
    lines: list[tuple[str | None, Interval]] = []
    for start, end, text in _cues(file):
        voices = list(_VOICE.finditer(text))
        for voice, following in zip([None, *voices], [*voices, None], strict=True):
            turn = text[voice.end() if voice else 0 : following.start() if following else None]
            said = " ".join(html.unescape(_STYLE.sub("", turn)).split())
            if re.search(r"\w", said):
                name = html.unescape(voice[1] or voice[2]).strip() if voice else None
                lines.append((name, Interval(start, end, said)))
    return from_lines(lines, recording, reading, file.name)


def _cues(file: AnnotationFile) -> Iterator[Interval]:
    """A cue is its times and the lines up to the next blank one."""
    cues: list[list[Line]] = []
    for line in file.lines():
        follows = bool(cues) and line.position == cues[-1][-1].position + 1
        if _MEANT_AS_TIMING.match(line.text) or ("-->" in line.text and not follows):
            if follows and len(cues[-1]) > 1 and cues[-1][-1].text.strip().isdigit():
                cues[-1].pop()  # This cue's number, with no blank line before it.
            cues.append([line])
        elif follows:
            cues[-1].append(line)
    for timing, *text in cues:
        with file.attempt(timing.place):
            if not (times := _TIMING.match(timing.text)):
                raise timing.unlike("00:01:02.500 --> 00:01:04.000")
            said = " ".join(line.text.strip() for line in text)
            yield Interval(timing.seconds(times[1]), timing.seconds(times[2]), said)
