"""Loops that numba compiles. Importing it takes a while, so only their own files import this."""

from collections.abc import Callable
from typing import Any, cast

import numba


def compiled[Loop: Callable[..., Any]](loop: Loop) -> Loop:
    """It releases the interpreter's lock, and its machine code is kept on disk if it can be."""
    try:
        return cast(Loop, numba.njit(loop, nogil=True, cache=True, error_model="numpy"))
    except RuntimeError:  # Neither the installation nor the user's cache can be written to.
        return cast(Loop, numba.njit(loop, nogil=True, error_model="numpy"))
