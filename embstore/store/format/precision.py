"""Between a model's values and the rows that are stored. See docs/format.md."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from embstore.schemas.errors import InputError
from embstore.schemas.manifest import INT8_BLOCK, FeatureSet
from embstore.store.format.statistics import Floats

States = NDArray[np.float16]
"""A model's values, as (frame, layer, feature)."""
Rows = NDArray[np.float16] | NDArray[np.int8]
"""As stored: (frame, layer, feature), or in int8 the codes and then a scale for each block."""

INT8_ERROR = 0.01
"""The most that int8 may change a layer of an utterance, as relative L2 error."""

_LARGEST_CODE = 127
_STEPS_PER_OCTAVE = 6
_SCALE_OFFSET = -108
"""With this the scales cover float16, from its smallest number to its largest."""
_SCALES = np.exp2(
    (np.arange(256, dtype=np.uint8).view(np.int8) + float(_SCALE_OFFSET)) / _STEPS_PER_OCTAVE
).astype(np.float32)
"""By a scale's byte, read as unsigned."""

_CACHED_BYTES = 2**17
"""Rows are encoded this many bytes at a time, so that every step finds them in the cache."""
_SUBNORMAL = np.float32(1e-40)
_INFINITY, _SIGN = 0x7C00, 0x8000
"""As the bits of a float16."""


def are_finite(states: States) -> bool:
    """By their bits, which is fifteen times as fast as numpy's test."""
    positive, negative = states.view(np.int16), states.view(np.uint16)
    return bool(positive.max(initial=0) < _INFINITY and negative.max(initial=0) < _SIGN + _INFINITY)


def encode(feature_set: FeatureSet, states: States) -> tuple[Rows, float]:
    """The rows, and the relative error of their worst layer. `states` must be finite."""
    if feature_set.precision == "float16":
        return states, 0.0
    rows = np.empty((*states.shape[:2], feature_set.width), np.int8)
    errors, sizes = squares = np.empty((2, *states.shape[:2]), np.float32)
    step = max(1, _CACHED_BYTES // feature_set.frame_bytes)
    for first in range(0, len(states), step):
        some = slice(first, first + step)
        errors[some], sizes[some] = _quantise(states[some], rows[some])
    errors, sizes = squares.sum(axis=1, dtype=np.float64)
    error = float(np.sqrt(errors / np.where(sizes, sizes, 1)).max())
    if error > INT8_ERROR:
        raise InputError(f"int8 would change it by over {INT8_ERROR:.0%}. Store it in float16.")
    return rows, error


def decode(feature_set: FeatureSet, rows: Rows, out: Floats | None = None) -> Floats:
    features = feature_set.features
    values = np.empty((*rows.shape[:-1], features), np.float32) if out is None else out
    if feature_set.precision == "float16" and not feature_set.has_gaps:
        return _widen(rows, values)
    values[:] = rows[..., :features]
    if feature_set.precision == "int8":
        values *= np.abs(values)
        values *= _for_each_feature(rows[..., features:])[..., :features]
    return values


def _quantise(states: States, rows: Rows) -> tuple[Floats, Floats]:
    """Fill the rows, and return the sums of squares of their errors and of their values.

    Codes are square roots, so that a few huge features do not swamp the rest of their block.
    Whatever the values, rounding then costs about 0.85% at worst. Even steps cost Whisper 1.3%.
    """
    features, bits = states.shape[-1], states.view(np.int16)
    magnitudes = np.zeros((*bits.shape[:2], features + -features % INT8_BLOCK), np.int16)
    np.bitwise_and(bits, _SIGN - 1, out=magnitudes[..., :features])
    rows[..., features:] = _scales_by_peak().take(_peaks(magnitudes)).reshape(*bits.shape[:2], -1)
    units = _for_each_feature(rows[..., features:])
    sizes = _widen(magnitudes.view(np.float16), np.empty_like(units))
    roots = sizes / units
    np.rint(np.sqrt(roots, out=roots), out=roots)
    signs = -(bits < 0).view(np.int8) | 1
    np.multiply(roots.astype(np.int8)[..., :features], signs, out=rows[..., :features])
    roots *= roots
    roots *= units
    roots -= sizes
    return np.vecdot(roots, roots), np.vecdot(sizes, sizes)


def _peaks(magnitudes: NDArray[np.int16]) -> NDArray[np.int16]:
    """The greatest of each block. numpy reduces short rows slowly, so they are turned on end."""
    fours = magnitudes.reshape(-1, INT8_BLOCK).view(np.int64).T.copy()
    rest = fours.view(np.int16).max(axis=0).reshape(-1, 4).T.copy()
    peaks: NDArray[np.int16] = rest.max(axis=0)
    return peaks


@cache
def _scales_by_peak() -> NDArray[np.int8]:
    """By the bits of a block's greatest magnitude."""
    peaks = np.arange(_INFINITY, dtype=np.int16).clip(1).view(np.float16).astype(np.float32)
    octaves = np.log2(peaks / _LARGEST_CODE**2)
    scales: NDArray[np.int8] = (np.ceil(_STEPS_PER_OCTAVE * octaves) - _SCALE_OFFSET).astype(
        np.int8
    )
    return scales


def _for_each_feature(scales: Rows) -> Floats:
    """Up to the end of the last block."""
    return np.repeat(_SCALES.take(scales.view(np.uint8)), INT8_BLOCK, axis=-1)


def _widen(finite: Rows, values: Floats) -> Floats:
    """float16 to float32 by moving bits, which is exact and five times as fast as numpy's cast."""
    if _SUBNORMAL * 2 == 0:  # This thread flushes them, as torch can make it do.
        values[:] = finite
        return values
    bits = values.view(np.int32)
    bits[:] = finite.view(np.int16)
    bits <<= 13
    bits &= ~0x70000000  # The copies of the sign that landed in the exponent.
    values *= np.float32(2.0 ** (127 - 15))
    return values
