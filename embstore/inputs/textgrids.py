"""Writing TextGrids for Praat."""

from collections.abc import Iterator, Sequence

Interval = tuple[float, float, str]


def format_textgrid(tiers: Sequence[tuple[str, Sequence[Interval]]], duration: float) -> bytes:
    """Named tiers in Praat's long form, with the gaps between intervals as empty ones."""
    span = ["xmin = 0", f"xmax = {duration}"]
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", *span]
    lines += ["tiers? <exists>", f"size = {len(tiers)}", "item []:"]
    for number, (name, given) in enumerate(tiers, 1):
        intervals = list(_without_gaps(given, duration))
        header = ['class = "IntervalTier"', f"name = {_quoted(name)}", *span]
        lines.append(f"    item [{number}]:")
        lines += [f"        {line}" for line in (*header, f"intervals: size = {len(intervals)}")]
        for position, (start, end, label) in enumerate(intervals, 1):
            fields = (f"xmin = {start}", f"xmax = {end}", f"text = {_quoted(label)}")
            lines.append(f"        intervals [{position}]:")
            lines += [f"            {line}" for line in fields]
    return "\n".join([*lines, ""]).encode()


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _without_gaps(intervals: Sequence[Interval], duration: float) -> Iterator[Interval]:
    time = 0.0
    for start, end, label in intervals:
        if start > time:
            yield time, start, ""
        yield start, end, label
        time = end
    if time < duration:
        yield time, duration, ""
