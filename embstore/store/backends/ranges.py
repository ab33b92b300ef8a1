"""Thousands of small reads from a file, about as fast as the disk or the cache can give them."""

import ctypes
import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from io import FileIO
from threading import Lock

# Python has this call's flags only if it was built on a recent C library, and conda's is not.
_preadv2 = getattr(ctypes.PyDLL(None), "preadv2", None) if sys.platform == "linux" else None
_RWF_NOWAIT = 8
_scrap = ctypes.create_string_buffer(1)
_ONE_BYTE = (ctypes.c_size_t * 2)(ctypes.addressof(_scrap), 1)
_SAMPLED = 32
"""One range in this many is looked for in memory."""

_turns: dict[int, Lock] = {}
"""By process, since a fork may find its parent's lock held."""


def seem_cached(file: FileIO, starts: Sequence[int]) -> bool:
    """False also if the system cannot tell."""
    descriptor = file.fileno()
    return _preadv2 is not None and all(
        _preadv2(descriptor, _ONE_BYTE, 1, ctypes.c_int64(start), _RWF_NOWAIT) == 1
        for start in starts[::_SAMPLED]
    )


def announce(file: FileIO, starts: Sequence[int], sizes: Sequence[int]) -> None:
    """The disk then works on all of them at once."""
    if hasattr(os, "posix_fadvise"):
        descriptor = file.fileno()
        for start, size in zip(starts, sizes, strict=True):
            os.posix_fadvise(descriptor, start, size, os.POSIX_FADV_WILLNEED)


def read_ranges(
    file: FileIO, starts: Sequence[int], sizes: Sequence[int], out: memoryview, *, cached: bool
) -> bool:
    """Fill `out` with them, end to end. False if the file is too short."""
    read = getattr(os, "preadv", _seek_and_read)
    descriptor, filled = file.fileno(), 0
    # In turns: threads that each let go of the interpreter's lock this often hinder each other.
    with _turns.setdefault(os.getpid(), Lock()) if cached else nullcontext():
        for start, size in zip(starts, sizes, strict=True):
            if read(descriptor, [out[filled : filled + size]], start) != size:
                return False
            filled += size
    return True


def _seek_and_read(descriptor: int, out: list[memoryview], start: int) -> int:
    """Windows has no `preadv`."""
    os.lseek(descriptor, start, os.SEEK_SET)
    return os.readinto(descriptor, out[0])
