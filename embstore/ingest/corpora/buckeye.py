"""Buckeye's .words and .phones files, in which each line gives the time at which a label ends."""

import re
from collections.abc import Mapping
from itertools import dropwhile
from pathlib import Path

from embstore.ingest.corpora.alignment import (
    Interval,
    Recording,
    Speech,
    Utterance,
    checked,
    spoken,
    utterances_of,
)
from embstore.ingest.corpora.reading import Reading
from embstore.ingest.corpora.records import read_lines
from embstore.schemas.errors import InputError

SUFFIXES = (".words", ".phones")

_FILE_NAME = re.compile(r"(s\d\d)\d\d[a-z]", re.IGNORECASE)
# The interviewer (IVER) is not transcribed. <LAUGH-word> and its like are speech, and stay.
_NOT_SPEECH = re.compile(r"[<{]?(SIL|IVER.*|(VOC)?NOISE|LAUGH|EXCLUDE.*|[BE]_TRANS)[>}]?")


def claims(files: Mapping[str, Path]) -> bool:
    return any(suffix in files for suffix in SUFFIXES)


def read(recording: Recording, files: Mapping[str, Path], reading: Reading) -> list[Utterance]:
    named = _FILE_NAME.fullmatch(recording.path.stem)
    speech = Speech(named[1] if named else None)
    for kind in ("words", "phones"):
        if path := files.get(f".{kind}"):
            intervals = spoken(_intervals(path), kind)
            setattr(speech, kind, checked(intervals, recording.seconds, path.name))
    return utterances_of(recording, [speech], (files.get(".words") or files[".phones"]).name)


def _intervals(path: Path) -> list[Interval]:
    lines = list(dropwhile(lambda line: line.text.strip() != "#", read_lines(path)))
    if not lines:
        raise InputError(f'{path.name} is not in Buckeye\'s format: no line "#" ends its header.')
    intervals, start = [], 0.0
    for line in lines[1:]:
        time, _, entry = line.fields("time colour [label]")
        end, label = line.number(time), entry.partition(";")[0].strip()
        if not _NOT_SPEECH.fullmatch(label):
            intervals.append(Interval(start, end, label))
        start = end
    return intervals
