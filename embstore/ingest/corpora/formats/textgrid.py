"""Praat's TextGrid files, long and short."""

import re
from collections.abc import Iterator
from operator import itemgetter

from embstore.ingest.corpora.alignment import Annotation, Interval, Recording, Tier
from embstore.ingest.corpora.reading import Reading
from embstore.ingest.corpora.records import AnnotationFile, Files, having, opening_with
from embstore.ingest.corpora.tiers.speech import annotation_of
from embstore.schemas.errors import InputError

SUFFIXES = (".textgrid", ".txt")

MAX_INTERVALS = 2_000_000

_OPENING = re.compile(r'\A[^\n]*"ooTextFile')
# Praat reads only strings and numbers, and the rest is comment. So one scan reads both forms.
_VALUE = re.compile(
    r"""(?: [^"\d\[!.-]++ | \[[^\]\n"]*+\] | ![^\n]*+ )*+
        ( "(?:[^"]++|"")*+" | -?\.?\d[\d.]*+(?:[eE][-+]?\d++)? | \S | \Z )""",
    re.VERBOSE,
)


def claims(files: Files) -> Files:
    return having(files, ".textgrid") or opening_with(files, _OPENING, ".txt")


def read(recording: Recording, files: Files, reading: Reading) -> Annotation:
    (file,) = files.values()
    tiers, points = parse_textgrid(file)
    return annotation_of(tiers, recording, reading, file.name, ignored=points)


def parse_textgrid(file: AnnotationFile) -> tuple[list[Tier], list[str]]:
    """Its interval tiers, and the names of its point tiers."""
    values = _values(file)
    tiers, points, total = [], [], 0
    try:
        _read_header(values)
        for _ in range(int(next(values) or 0)):
            kind, name = _string(values), _string(values)
            float(next(values)), float(next(values))
            count = int(next(values))
            if (total := total + max(count, 100)) > MAX_INTERVALS:
                raise InputError(
                    f"{file.name} is over the limit of {MAX_INTERVALS:,} intervals. Split it."
                )
            if kind == "IntervalTier":
                intervals = [
                    Interval(float(next(values)), float(next(values)), _string(values))
                    for _ in range(count)
                ]
                tiers.append(Tier(name, intervals))
            else:
                points.append(name)
                for _ in range(count):
                    float(next(values)), _string(values)
        if any(values):
            raise ValueError
    except StopIteration, ValueError:
        place = f' after the start of tier "{tiers[-1].name}"' if tiers else ""
        raise _damaged(file, place) from None
    return tiers, points


def end_time(file: AnnotationFile) -> float:
    """The file's own end, which is how long its maker took the audio to be."""
    try:
        return _read_header(_values(file))
    except StopIteration, ValueError:
        raise _damaged(file) from None


def _values(file: AnnotationFile) -> Iterator[str]:
    return map(itemgetter(1), _VALUE.finditer(file.text))


def _read_header(values: Iterator[str]) -> float:
    """Return the end time."""
    if not _string(values).startswith("ooTextFile") or _string(values) != "TextGrid":
        raise ValueError
    float(next(values))
    return float(next(values))


def _damaged(file: AnnotationFile, place: str = "") -> InputError:
    return InputError(
        f"{file.name} is not a TextGrid, or is damaged{place}. "
        "Open it in Praat and save it as a text file."
    )


def _string(values: Iterator[str]) -> str:
    value = next(values)
    if len(value) < 2 or value[0] != '"':
        raise ValueError
    return value[1:-1].replace('""', '"').strip()
