"""Thousands of small reads from one file, about as fast as the disk or the cache can give them."""

import os
from contextlib import suppress
from io import FileIO
from threading import Lock

_turns: dict[int, Lock] = {}
"""By process, since a fork may find its parent's lock held."""


def read_ranges(file: FileIO, starts: list[int], sizes: list[int], out: memoryview) -> bool:
    """Fill `out` with them, end to end. False if the file is too short."""
    ranges = list(zip(starts, sizes, strict=True))
    if hasattr(os, "RWF_NOWAIT"):
        ranges, out = _read_cached(file.fileno(), ranges, out)
        for start, size in ranges:  # The disk then works on all of them at once.
            os.posix_fadvise(file.fileno(), start, size, os.POSIX_FADV_WILLNEED)
        if ranges:
            ranges, out = _read_cached(file.fileno(), ranges, out)
    for start, size in ranges:
        file.seek(start)
        if file.readinto(out[:size]) != size:
            return False
        out = out[size:]
    return True


def _read_cached(
    descriptor: int, ranges: list[tuple[int, int]], out: memoryview
) -> tuple[list[tuple[int, int]], memoryview]:
    """Read up to the first range that is not in memory, and return what is left."""
    count = filled = 0
    # In turns: threads that each let go of the interpreter's lock this often hinder each other.
    with _turns.setdefault(os.getpid(), Lock()), suppress(OSError):
        for start, size in ranges:
            if os.preadv(descriptor, [out[filled : filled + size]], start, os.RWF_NOWAIT) != size:
                break
            count, filled = count + 1, filled + size
    return ranges[count:], out[filled:]
