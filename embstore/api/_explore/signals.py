"""A wave as a picture, and slowed down."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from embstore.ingest.audio import Wave

COLUMNS = 720
BANDS = 129
"""From 0 to 8 kHz."""

_WINDOW = np.exp(-48 * np.linspace(-0.5, 0.5, 161) ** 2)
"""Praat's Gaussian for a window length of 5 ms, which gives a bandwidth of 260 Hz."""
_PRE_EMPHASIS = 0.97
_RANGE_DB = 50
_GRAIN, _LEEWAY = 480, 128  # Samples: 30 ms, and half the period of a low voice.


def spectrogram(wave: Wave) -> NDArray[np.uint8]:
    """(band, column), with the highest band first. 255 is the loudest."""
    emphasised = np.append(0, wave[1:] - _PRE_EMPHASIS * wave[:-1])
    frames = sliding_window_view(np.pad(emphasised, len(_WINDOW) // 2), len(_WINDOW))
    centres = ((np.arange(COLUMNS) + 0.5) * len(wave) / COLUMNS).astype(int)
    power = np.abs(np.fft.rfft(frames[centres] * _WINDOW, 2 * (BANDS - 1))) ** 2
    decibels = 10 * np.log10(power / (power.max() or 1) + 1e-12)
    return np.asarray(255 * (1 + decibels / _RANGE_DB).clip(0).T[::-1], np.uint8)


def outline(wave: Wave) -> NDArray[np.int8]:
    """(column, 2): the lowest and highest sample, where 127 is the peak."""
    starts = np.arange(COLUMNS) * len(wave) // COLUMNS
    extremes = np.stack([each.reduceat(wave, starts) for each in (np.minimum, np.maximum)], axis=1)
    return np.asarray(127 * extremes / (np.abs(wave).max() or 1), np.int8)


def slowed(wave: Wave) -> Wave:
    """Twice as long, with its pitch and formants, by waveform-similarity overlap-add."""
    hop, lead = _GRAIN // 2, _GRAIN // 2 + _LEEWAY
    padded = np.pad(wave, (lead, 3 * _GRAIN))
    out = np.zeros(2 * len(wave) + 2 * _GRAIN, np.float32)
    taper, taken = np.hanning(_GRAIN + 1)[:-1], _LEEWAY
    for place in range(0, 2 * len(wave) + hop, hop):
        if place:  # Of the grains near here, the one most like the last one's continuation.
            near = padded[place // 2 :][: _GRAIN + 2 * _LEEWAY]
            taken = place // 2 + int(np.correlate(near, padded[taken + hop :][:_GRAIN]).argmax())
        out[place : place + _GRAIN] += taper * padded[taken : taken + _GRAIN]
    return out[hop:][: 2 * len(wave)]
