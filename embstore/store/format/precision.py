"""Between a model's values and the rows that are stored. See docs/format.md."""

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


def encode(feature_set: FeatureSet, states: States) -> tuple[Rows, float]:
    """The rows, and the relative error of their worst layer. `states` must be finite."""
    if feature_set.precision == "float16":
        return states, 0.0
    rows = np.empty((*states.shape[:2], feature_set.width), np.int8)
    errors, sizes = np.zeros((2, states.shape[1]))
    step = max(1, _CACHED_BYTES // feature_set.frame_bytes)
    for first in range(0, len(states), step):
        values, some = _widen(states[first : first + step]), rows[first : first + step]
        some[:] = _quantise(values)
        changes = decode(feature_set, some) - values
        errors += np.einsum("flx,flx->l", changes, changes)
        sizes += np.einsum("flx,flx->l", values, values)
    error = float(np.sqrt(errors / np.where(sizes, sizes, 1)).max())
    if error > INT8_ERROR:
        raise InputError(f"int8 would change it by over {INT8_ERROR:.0%}. Store it in float16.")
    return rows, error


def decode(feature_set: FeatureSet, rows: Rows) -> Floats:
    if feature_set.precision == "float16":
        return rows.astype(np.float32) if feature_set.has_gaps else _widen(rows)
    features = feature_set.features
    values = rows[..., :features].astype(np.float32)
    values *= np.abs(values)
    values *= _for_each_feature(rows[..., features:], features)
    return values


def _quantise(values: Floats) -> Rows:
    """Codes are square roots, so that a few huge features do not swamp the rest of their block.

    Whatever the values, rounding then costs about 0.85% at worst. Even steps cost Whisper 1.3%.
    """
    features, sizes = values.shape[-1], np.abs(values)
    peaks = np.maximum.reduceat(sizes, np.arange(0, features, INT8_BLOCK), axis=-1)
    peaks = np.maximum(peaks, np.finfo(np.float16).smallest_subnormal) / _LARGEST_CODE**2
    scales = (np.ceil(_STEPS_PER_OCTAVE * np.log2(peaks)) - _SCALE_OFFSET).astype(np.int8)
    codes = np.copysign(np.rint(np.sqrt(sizes / _for_each_feature(scales, features))), values)
    return np.concatenate([codes.astype(np.int8), scales], axis=-1)


def _for_each_feature(scales: Rows, features: int) -> Floats:
    return np.repeat(_SCALES[scales.view(np.uint8)], INT8_BLOCK, axis=-1)[..., :features]


def _widen(finite: Rows) -> Floats:
    """float16 to float32 by moving bits, which is exact and five times as fast as numpy's cast."""
    if _SUBNORMAL * 2 == 0:  # This thread flushes them, as torch can make it do.
        return finite.astype(np.float32)
    bits = finite.view(np.int16).astype(np.int32)
    bits <<= 13
    bits &= ~0x70000000  # The copies of the sign that landed in the exponent.
    values = bits.view(np.float32)
    values *= np.float32(2.0 ** (127 - 15))
    return values
