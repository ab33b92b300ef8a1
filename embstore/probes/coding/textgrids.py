"""A coding as a TextGrid for each recording."""

import re
from collections.abc import Iterator
from hashlib import blake2b

import polars as pl

from embstore.inputs.textgrids import Interval, format_textgrid
from embstore.inputs.tokens import parts
from embstore.tokens.corrections import CODED_BY, MODEL

_SHORTEST_SECONDS = 0.001


def textgrids(
    coded: pl.DataFrame, label: str, part: str, utterances: pl.DataFrame
) -> Iterator[tuple[str, bytes]]:
    """Each file's name and content. The model's codes have their probability after them."""
    # The store's own names, since a sheet may spell a recording otherwise.
    places = coded.select("utterance").join(utterances, "utterance", "left", maintain_order="left")
    prefix = f"{part}_" if part in parts(coded)[:-1] else ""
    start, end = ((places if part == "utterance" else coded)[prefix + e] for e in ("start", "end"))
    code = pl.col(label).round(3) if coded[label].dtype.is_float() else pl.col(label)
    chance = pl.col("probability").round(2).cast(pl.String).str.pad_end(4, "0")
    mark = pl.when(pl.col(CODED_BY) == MODEL).then(pl.format("({})", chance.fill_null(MODEL)))
    table = coded.select(
        places["recording"],
        "speaker",
        start=start.clip(0).round(6),
        end=pl.max_horizontal(end, start.clip(0) + _SHORTEST_SECONDS).round(6),
        text=pl.concat_str(code.cast(pl.String), mark, separator=" ", ignore_nulls=True),
    )
    ends = dict(utterances.group_by("recording").agg(pl.col("end").max()).rows())
    taken: set[str] = set()
    for (recording,), own in table.sort("recording", "start").group_by(
        "recording", maintain_order=True
    ):
        speakers: dict[str, list[Interval]] = {}
        for _, speaker, first, last, text in own.rows():
            speakers.setdefault(speaker, []).append((first, last, text))
        tiers = []
        for speaker, intervals in speakers.items():
            name = f"{speaker} - {label}" if len(speakers) > 1 else label
            for number, lane in enumerate(_lanes(intervals), 1):
                tiers.append((f"{name} {number}" if number > 1 else name, lane))
        duration = max(ends[recording], *own["end"])
        yield f"{_file_name(recording, taken)}.TextGrid", format_textgrid(tiers, duration)


def _lanes(intervals: list[Interval]) -> list[list[Interval]]:
    """A tier's intervals cannot overlap, and tokens can."""
    lanes: list[list[Interval]] = []
    for interval in intervals:
        if free := next((each for each in lanes if each[-1][1] <= interval[0]), None):
            free.append(interval)
        else:
            lanes.append([interval])
    return lanes


def _file_name(recording: str, taken: set[str]) -> str:
    """One that stays in its folder, and that no system takes for another's."""
    steps = (re.sub(r'^\.|^$|[\\:*?"<>|\x00-\x1f]', "_", each) for each in recording.split("/"))
    name = "/".join(steps)
    if name.casefold() in taken:
        name += "-" + blake2b(recording.encode(), digest_size=4).hexdigest()
    taken.add(name.casefold())
    return name
