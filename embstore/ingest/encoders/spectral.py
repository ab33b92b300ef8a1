"""Acoustic baselines: 25 ms every 10 ms, with no padding at the edges."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cache
from typing import Any

import scipy.fft
import torch
from torch import Tensor, nn

from embstore.ingest.audio import Wave
from embstore.ingest.encoders.encoder import Encoder, Network
from embstore.ingest.encoders.kernels import Kernels
from embstore.ingest.encoders.spec import ModelSpec
from embstore.ingest.fingerprints import digest
from embstore.schemas.errors import InputError
from embstore.schemas.grid import SAMPLE_RATE, FrameGrid
from embstore.schemas.manifest import Model

WINDOW, HOP = 400, 160

_FFT = 512
_POWER_FLOOR = 1e-10


class _NoWeights(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.anchor = nn.Parameter(torch.empty(0), requires_grad=False)

    @property
    def device(self) -> torch.device:
        return self.anchor.device


class Acoustic(Encoder):
    """A fixed function of the wave, stored as layer 0."""

    grid = FrameGrid(hop=HOP, first_centre=WINDOW / 2, min_samples=WINDOW)
    method: str
    """Part of the model's identity: stored features of another method are not served for it."""

    def __init__(self, spec: ModelSpec) -> None:
        family = spec.base
        if spec.language or spec.seed is not None:
            raise InputError(f"{family} has no weights, so it has no variant {spec.variant}.")
        model = Model(
            name=spec.name(family),
            family=family,
            kind="acoustic",
            identity=digest(self.method),
            origin=digest(family),
        )
        super().__init__(spec, model)

    @abstractmethod
    def measure(self, wave: Tensor) -> Tensor:
        """(frame, feature), in the wave's precision."""

    def load(self) -> Any:
        return _NoWeights()

    def reference(self, module: Any, wave: Wave) -> dict[int, Tensor]:
        return {0: self.measure(torch.from_numpy(wave).double()).float()}

    def network(self, module: Any, front: Kernels, blocks: Sequence[Kernels]) -> Network:
        return lambda waves, last_layer: iter([(0, torch.cat(list(map(self.measure, waves))))])


class LogMel(Acoustic):
    features = 80
    method = "80 mel bands in dB, Hamming window"

    def measure(self, wave: Tensor) -> Tensor:
        return _decibels(wave, self.features)


class Mfcc(Acoustic):
    features = 13
    method = "13 cepstra of 40 mel bands in dB, Hamming window"

    def measure(self, wave: Tensor) -> Tensor:
        bands = 40
        cosines = scipy.fft.dct(torch.eye(bands).double().numpy(), norm="ortho")[:, : self.features]
        return _decibels(wave, bands) @ torch.from_numpy(cosines).to(wave)


def _decibels(wave: Tensor, bands: int) -> Tensor:
    window = torch.hamming_window(WINDOW, dtype=wave.dtype, device=wave.device)
    spectra: Tensor = torch.fft.rfft(wave.unfold(0, WINDOW, HOP) * window, _FFT)
    power = spectra.abs().square() @ _mel_filters(bands).to(wave)
    return 10 * power.clamp(min=_POWER_FLOOR).log10()


@cache
def _mel_filters(bands: int) -> Tensor:
    from transformers.audio_utils import mel_filter_bank

    return torch.from_numpy(mel_filter_bank(_FFT // 2 + 1, bands, 0, SAMPLE_RATE / 2, SAMPLE_RATE))
