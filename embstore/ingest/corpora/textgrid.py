"""Praat's TextGrid files, long and short."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from embstore.ingest.corpora.alignment import Interval, Recording, Tier, Utterance, utterances_of
from embstore.ingest.corpora.reading import Reading
from embstore.ingest.corpora.tiers import speakers_of
from embstore.inputs.text import read_text
from embstore.schemas.errors import InputError

# Praat reads only strings and numbers, and the rest is comment. So one scan reads both forms.
_VALUE = re.compile(
    r"""(?: [^"\d\[!.-]++ | \[[^\]\n"]*+\] | ![^\n]*+ )*+
        ( "(?:[^"]++|"")*+" | -?\.?\d[\d.]*+(?:[eE][-+]?\d++)? | \S | \Z )""",
    re.VERBOSE,
)


SUFFIXES = (".textgrid",)


def claims(files: Mapping[str, Path]) -> bool:
    return ".textgrid" in files


def read(recording: Recording, files: Mapping[str, Path], reading: Reading) -> list[Utterance]:
    path = files[".textgrid"]
    speakers = speakers_of(read_textgrid(path), recording, reading, path.name)
    return utterances_of(recording, speakers, path.name)


def read_textgrid(path: Path) -> list[Tier]:
    """The interval tiers of a file, in its order."""
    values = iter(_VALUE.findall(read_text(path)))
    tiers = []
    try:
        if not _string(values).startswith("ooTextFile") or _string(values) != "TextGrid":
            raise ValueError
        float(next(values)), float(next(values))
        for _ in range(int(next(values) or 0)):
            kind, name = _string(values), _string(values)
            float(next(values)), float(next(values))
            count = int(next(values))
            if kind == "IntervalTier":
                intervals = [
                    Interval(float(next(values)), float(next(values)), _string(values))
                    for _ in range(count)
                ]
                tiers.append(Tier(name, intervals))
            else:
                for _ in range(count):
                    float(next(values)), _string(values)
        if any(values):
            raise ValueError
    except (StopIteration, ValueError):
        place = f' after the start of tier "{tiers[-1].name}"' if tiers else ""
        raise InputError(
            f"{path.name} is not a TextGrid, or is damaged{place}. "
            "Open it in Praat and save it as a text file."
        ) from None
    return tiers


def end_time(path: Path) -> float:
    """The file's own end, which is how long its maker took the audio to be."""
    values = (match[1] for match in _VALUE.finditer(read_text(path)))
    try:
        _string(values), _string(values), float(next(values))
        return float(next(values))
    except (StopIteration, ValueError):
        raise InputError(f"{path.name} is not a TextGrid, or is damaged.") from None


def write_textgrid(path: Path, tiers: Sequence[Tier], duration: float) -> None:
    path.write_bytes(format_textgrid(tiers, duration))


def format_textgrid(tiers: Sequence[Tier], duration: float) -> bytes:
    """Praat's long form, with the gaps between intervals as empty ones."""
    span = ["xmin = 0", f"xmax = {duration}"]
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *span]
    lines += ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for number, tier in enumerate(tiers, 1):
        intervals = list(_without_gaps(tier.intervals, duration))
        header = ['class = "IntervalTier"', f"name = {_quoted(tier.name)}", *span]
        lines.append(f"    item [{number}]:")
        lines += [f"        {line}" for line in (*header, f"intervals: size = {len(intervals)}")]
        for position, (start, end, label) in enumerate(intervals, 1):
            fields = (f"xmin = {start}", f"xmax = {end}", f"text = {_quoted(label)}")
            lines.append(f"        intervals [{position}]:")
            lines += [f"            {line}" for line in fields]
    return "\n".join([*lines, ""]).encode()


def _string(values: Iterator[str]) -> str:
    value = next(values)
    if len(value) < 2 or value[0] != '"':
        raise ValueError
    return value[1:-1].replace('""', '"').strip()


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _without_gaps(intervals: Sequence[Interval], duration: float) -> Iterator[Interval]:
    time = 0.0
    for interval in intervals:
        if interval.start > time:
            yield Interval(time, interval.start, "")
        yield interval
        time = interval.end
    if time < duration:
        yield Interval(time, duration, "")
