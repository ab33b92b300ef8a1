"""Formants in hertz, by Praat, under a ceiling that suits each speaker."""

from collections.abc import Iterable
from copy import copy
from importlib.util import find_spec
from typing import Self

import numpy as np
import torch
from torch import Tensor

from embstore.ingest.audio import Wave
from embstore.ingest.encoders.spec import ModelSpec
from embstore.ingest.encoders.spectral import HOP, WINDOW, Acoustic
from embstore.schemas.errors import InputError
from embstore.schemas.grid import SAMPLE_RATE

_PRAAT_WINDOW = 2 * WINDOW
"""Praat's Gaussian window is twice as long as its nominal 25 ms."""
_FORMANTS = 5
"""How many lie below a speaker's ceiling."""
_LOW_CEILING, _HIGH_CEILING = 5000.0, 5500.0
_LOW_VOICE_HERTZ = 160
_METHOD = "by Burg's method, five formants up to 5,000 or 5,500 Hz by the speaker's pitch"


class Formants(Acoustic):
    feature_names: tuple[str, ...] = ("F1", "F2", "F3")
    features = 3
    has_gaps = True
    by_speaker = True
    method = f"F1 to F3 {_METHOD}"
    ceiling = _HIGH_CEILING
    recorded_rate = SAMPLE_RATE
    """The recording's own, above half of which there is nothing to find."""

    def __init__(self, spec: ModelSpec) -> None:
        if find_spec("parselmouth") is None:
            raise InputError(
                "Formants come from Praat, which is under the GPL and so is not installed "
                "unasked. Install it, on Python 3.14, with: pip install praat-parselmouth"
            )
        super().__init__(spec)

    def speaker_setting(self, waves: Iterable[Wave]) -> float:
        """The ceiling that is usual for men if the median pitch is low, else that for women."""
        import parselmouth

        sounds = (
            parselmouth.Sound(each, SAMPLE_RATE) for each in waves if len(each) > _PRAAT_WINDOW
        )
        pitch = [hertz for each in sounds for hertz in each.to_pitch().selected_array["frequency"]]
        voiced = [hertz for hertz in pitch if hertz > 0]
        return _LOW_CEILING if voiced and np.median(voiced) < _LOW_VOICE_HERTZ else _HIGH_CEILING

    def adapted(self, setting: float, rate: int) -> Self:
        adapted = copy(self)
        adapted.ceiling, adapted.recorded_rate = setting, rate
        return adapted

    def measure(self, wave: Tensor) -> Tensor:
        import parselmouth

        times = self.grid.times(0, self.grid.count(len(wave)))
        values = np.full((len(times), self.features), np.nan)
        if len(wave) > _PRAAT_WINDOW:
            ceiling = min(self.ceiling, self.recorded_rate / 2)
            sound = parselmouth.Sound(wave.double().cpu().numpy(), SAMPLE_RATE)
            track = sound.to_formant_burg(
                time_step=HOP / SAMPLE_RATE,
                # A narrower band holds fewer. Praat counts them in halves, which are poles.
                max_number_of_formants=max(1, round(2 * _FORMANTS * ceiling / self.ceiling) / 2),
                maximum_formant=ceiling,
            )
            numbers = range(1, self.features + 1)
            values[:] = [
                [track.get_value_at_time(number, time) for number in numbers] for time in times
            ]
        formants = torch.from_numpy(values).to(wave)
        # Praat resamples, and then finds formants in what that leaves in digital silence.
        silent = (wave.unfold(0, WINDOW, HOP) == 0).all(1, keepdim=True)
        return formants.masked_fill(silent | (formants <= 0), torch.nan)


class FirstTwoFormants(Formants):
    feature_names = ("F1", "F2")
    features = 2
    method = f"F1 and F2 {_METHOD}"
