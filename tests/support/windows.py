"""docs/windows.md as a plain loop, in exact fractions."""

from fractions import Fraction


def plain_frames(window, start, end, centres):
    """The frames for a part from `start` to `end`, and the rule that chose them. All in samples."""
    _, _, extent = window.partition(":")
    low, high = Fraction(start), Fraction(end)
    if "@" in window:
        anchor = window.partition("@")[2].partition(":")[0]
        at = start + Fraction({"start": 0, "end": 100}.get(anchor, anchor[:-1])) / 100 * (
            end - start
        )
        low, high = (at + 16 * Fraction(each) for each in extent[:-2].split(".."))
        start = end = 0  # Its part's frames have no precedence.
    elif extent.endswith("ms"):
        high = min(high, start + Fraction(extent[:-2]) * 16)
    elif extent:
        first, _, last = extent[:-1].rpartition("-")
        low = start + Fraction(first or 0) / 100 * (end - start)
        high = start + Fraction(last) / 100 * (end - start)

    frames = range(len(centres))
    if inside := [frame for frame in frames if low <= centres[frame] < high]:
        return inside, "inside"
    of_part = [frame for frame in frames if start <= centres[frame] < end]
    nearest = min(of_part or frames, key=lambda at: abs(Fraction(centres[at]) - (low + high) / 2))
    return [nearest], "nearest in part" if of_part else "nearest in utterance"
