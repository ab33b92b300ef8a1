"""FAVE's transcripts and ELAN's tab-delimited text: tier, participant, times and annotation.

ELAN may leave out the participant, add a duration, and give each time in several notations.
"""

import re
from collections import defaultdict
from itertools import dropwhile, takewhile

from embstore.ingest.corpora.alignment import (
    OVERRUN_SECONDS,
    Annotation,
    Interval,
    Recording,
    Tier,
)
from embstore.ingest.corpora.reading import Reading
from embstore.ingest.corpora.records import Files, Line, opening_with
from embstore.ingest.corpora.tiers.affixes import could_be_speaker, names_a_kind
from embstore.ingest.corpora.tiers.speech import annotation_of
from embstore.schemas.errors import InputError

SUFFIXES = (".txt", ".tsv")

_TIME = re.compile(r"\d++(?::\d\d){0,2}(?:[.,]\d++)?")
_NO_TIME = r"(?!\d*+[.:,]\d[\d.:,]*+\t|\d++\t\d++\t[^\d])"
_ROW = re.compile(
    rf"^{_NO_TIME}[^\t\r\n]++\t(?:[^\t\r\n]*+\t)?(?:{_TIME.pattern}\t){{2}}", re.MULTILINE
)


def claims(files: Files) -> Files:
    return opening_with(files, _ROW, *SUFFIXES)


def read(recording: Recording, files: Files, reading: Reading) -> Annotation:
    (file,) = files.values()
    lines = list(dropwhile(lambda line: not re.search(r"\t\d", line.text), file.lines()))
    rows = [[cell.strip() for cell in line.text.split("\t")] for line in lines]
    first = 1 if _lacks_participants(lines[0], rows[0]) else 2
    count = len(list(takewhile(_TIME.fullmatch, rows[0][first:-1])))
    whole, times = [], []
    for line, row in zip(lines, rows, strict=True):
        with file.attempt(line.place):
            if count < 2 or len(row) < first + count:
                raise line.unlike("tier, participant, start, end, text")
            times.append([line.seconds(cell) for cell in row[first : first + count]])
            whole.append(row)
    if not (rows := whole):
        raise InputError("Its cells must have tabs between them.")
    # The end is the first column that is not the start in another notation.
    end = next((at for at in range(count) if not all(_same(t[0], t[at]) for t in times)), 1)
    whole_numbers = all(row[first].isdigit() and row[first + end].isdigit() for row in rows)
    too_long = max(each[end] for each in times) > 10 * (recording.seconds + OVERRUN_SECONDS)
    unit = 1000 if whole_numbers and too_long else 1
    intervals = defaultdict(list)
    for row, each in zip(rows, times, strict=True):
        text = row[first + count] if len(row) > first + count else ""
        participant = row[1] if first == 2 else ""
        intervals[row[0], participant].append(Interval(each[0] / unit, each[end] / unit, text))
    tiers = [
        Tier(name, sorted(own), participant or _person(name), independent=True)
        for (name, participant), own in intervals.items()
    ]
    return annotation_of(tiers, recording, reading, file.name)


def _lacks_participants(line: Line, row: list[str]) -> bool:
    """A participant may be a number too, as 007 is."""
    times = list(takewhile(_TIME.fullmatch, row[1:-1]))
    if len(times) < 3 or not times[0].isdigit():
        return bool(times)
    start, end, duration = map(line.seconds, times[:3])
    return all(map(str.isdigit, times)) and start + duration == end


def _same(time: float, other: float) -> bool:
    """`other` may count milliseconds."""
    return abs(time - other) < 0.002 or round(1000 * time) == other


def _person(tier: str) -> str | None:
    return tier if could_be_speaker(tier) and not names_a_kind(tier) else None
