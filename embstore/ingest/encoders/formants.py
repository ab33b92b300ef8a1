"""F1 and F2 in hertz, by Praat."""

from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor

from embstore.ingest.encoders.request import Request
from embstore.ingest.encoders.spectral import HOP, WINDOW, Acoustic
from embstore.schemas.errors import InputError
from embstore.schemas.grid import SAMPLE_RATE

_PRAAT_WINDOW = 2 * WINDOW
"""Praat's Gaussian window is twice as long as its nominal 25 ms."""


class Formants(Acoustic):
    features = 2
    has_gaps = True
    method = "F1 and F2 by Burg's method, five formants up to 5,500 Hz"

    def __init__(self, request: Request) -> None:
        if find_spec("parselmouth") is None:
            raise InputError(
                "Formants come from Praat, which is under the GPL and so is not installed "
                "unasked. Install it with: pip install praat-parselmouth"
            )
        super().__init__(request)

    def measure(self, wave: Tensor) -> Tensor:
        import parselmouth

        times = self.grid.times(0, self.grid.count(len(wave)))
        values = np.full((len(times), self.features), np.nan)
        if len(wave) > _PRAAT_WINDOW:
            sound = parselmouth.Sound(wave.double().cpu().numpy(), SAMPLE_RATE)
            track = sound.to_formant_burg(time_step=HOP / SAMPLE_RATE)
            values[:] = [
                [track.get_value_at_time(number, time) for number in (1, 2)] for time in times
            ]
        formants = torch.from_numpy(values).to(wave)
        # Praat resamples, and then finds formants in what that leaves in digital silence.
        silent = (wave.unfold(0, WINDOW, HOP) == 0).all(1, keepdim=True)
        return formants.masked_fill(silent | (formants <= 0), torch.nan)
