"""Buckeye's .words and .phones files, in which each line gives the time at which a label ends."""

import re
from itertools import dropwhile
from math import inf, isnan, nan

from embstore.ingest.corpora.alignment import (
    Annotation,
    Fault,
    Interval,
    Recording,
    Speech,
    utterances_of,
)
from embstore.ingest.corpora.reading import Reading
from embstore.ingest.corpora.records import AnnotationFile, Files, Line, having
from embstore.schemas.errors import InputError

SUFFIXES = (".words", ".phones")

_FILE_NAME = re.compile(r"(s\d\d)\d\d[a-z]", re.IGNORECASE)
# The interviewer (IVER) is not transcribed. <LAUGH-word> and its like are speech, and stay.
_NOT_SPEECH = re.compile(r"[<{]?(SIL|IVER.*|(VOC)?NOISE|LAUGH|EXCLUDE.*|[BE]_TRANS)[>}]?")


def claims(files: Files) -> Files:
    return having(files, *SUFFIXES)


def read(recording: Recording, files: Files, reading: Reading) -> Annotation:
    named = _FILE_NAME.fullmatch(recording.path.stem)
    speech = Speech(named[1] if named else None)
    for suffix, file in files.items():
        intervals, faults = _intervals(file)
        speech.take(suffix[1:], intervals, recording.seconds, file.name)
        speech.faults += faults
    return Annotation(utterances_of(recording, [speech], next(iter(files.values())).name))


def _intervals(file: AnnotationFile) -> tuple[list[Interval], list[Fault]]:
    """A time that is missing or out of order leaves the labels on both its sides without bounds."""
    lines = list(dropwhile(lambda line: line.text.strip() != "#", file.lines()))
    if not lines:
        raise InputError(f'{file.name} is not in Buckeye\'s format: no line "#" ends its header.')
    entries = [_entry(line) for line in lines[1:]]
    times = [*(time for time, _ in entries), inf, inf]
    intervals, faults = [], []
    start, cause, spoilt = 0.0, "", False
    for at, (end, label) in enumerate(entries):
        is_speech = label and not _NOT_SPEECH.fullmatch(label)
        if not start <= end or start <= times[at + 1] <= times[at + 2] < end:
            late = f"{lines[at + 1].place}: the time {end:.3f} s is out of order."
            cause = cause or (label if isnan(end) else late)
            spoilt = spoilt or bool(is_speech)
            continue
        if cause and (spoilt or is_speech):
            faults.append(Fault(start, end, cause))
        elif is_speech:
            intervals.append(Interval(start, end, label))
        start, cause, spoilt = end, "", False
    return intervals, faults + [Fault(start, start, cause)] * spoilt


def _entry(line: Line) -> tuple[float, str]:
    """Its time and label, or NaN and why it has none."""
    try:
        time, _, label = line.fields("time colour [label]")
        return line.number(time), label.partition(";")[0].strip()
    except InputError as error:
        return nan, str(error)
