"""What a window's frames are reduced to. NaN marks an undefined value, which is skipped."""

from collections.abc import Callable, Iterable
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from embstore.schemas.errors import InputError

Statistic = Literal["mean", "std", "max", "centre", "frames"]
STATISTICS: tuple[Statistic, ...] = get_args(Statistic)

Floats = NDArray[np.float32]
Reducer = Callable[[Iterable[Floats], Floats, bool], None]
"""Takes (frame, window, layer, feature) in pieces, the result to fill, and `has_gaps`."""


def parse_statistic(name: str) -> Statistic:
    if name not in STATISTICS:
        raise InputError(f'There is no statistic "{name}". Choose {", ".join(STATISTICS)}.')
    return name


def _mean(pieces: Iterable[Floats], result: Floats, has_gaps: bool) -> None:
    count: int | NDArray[np.int64] = 0
    for number, piece in enumerate(pieces):
        piece, defined = _without_gaps(piece, has_gaps)
        count += defined
        if number:
            result += piece.sum(axis=0)
        else:
            piece.sum(axis=0, out=result)
    result /= count


def _std(pieces: Iterable[Floats], result: Floats, has_gaps: bool) -> None:
    count: int | NDArray[np.int64] = 0
    # In float64 the squares are exact, so a large mean does not swamp a small spread.
    sums, squares = np.zeros((2, *result.shape))
    for piece in pieces:
        piece, defined = _without_gaps(piece, has_gaps)
        count += defined
        sums += piece.sum(axis=0, dtype=np.float64)
        squares += np.square(piece, dtype=np.float64).sum(axis=0)
    result[:] = np.sqrt(np.maximum(0, squares / count - (sums / count) ** 2))


def _max(pieces: Iterable[Floats], result: Floats, has_gaps: bool) -> None:
    result[:] = np.nan
    for piece in pieces:
        np.fmax(result, np.fmax.reduce(piece), out=result)


def _frames(pieces: Iterable[Floats], result: Floats, has_gaps: bool) -> None:
    filled = 0
    for piece in pieces:
        result[:, :, filled : filled + len(piece)] = np.moveaxis(piece, 0, 2)
        filled += len(piece)
    result[:, :, filled:] = np.nan


def _without_gaps(piece: Floats, has_gaps: bool) -> tuple[Floats, int | NDArray[np.int64]]:
    """Zeros for what is undefined, and the number of frames that are defined."""
    if not has_gaps:
        return piece, len(piece)
    return np.nan_to_num(piece), np.count_nonzero(~np.isnan(piece), axis=0)


REDUCERS: dict[Statistic, Reducer] = {
    "mean": _mean,
    "std": _std,
    "max": _max,
    "centre": _mean,  # Of the one frame that is read.
    "frames": _frames,
}
