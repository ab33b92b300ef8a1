"""An impulse at a known time lands in the frames that each grid predicts."""

import math

import numpy as np
import pytest
import torch

from embstore.ingest.audio import length_at
from embstore.ingest.encoders import find_encoder
from embstore.ingest.encoders.plain import Plain
from embstore.ingest.execute.runner import FLOAT32, Runner
from tests.support.models import ALL_MODELS

SAMPLES = 16_000


def response(encoder, layer, sample):
    """How far an impulse on a quiet, steady background moves each frame from the typical one."""
    module = encoder.load()
    with torch.no_grad():
        for name, parameter in module.named_parameters():
            # Positions spread an impulse over its neighbours, or make each frame differ anyway.
            if "embed_positions" in name or ("pos_conv_embed" in name and "original1" not in name):
                parameter.zero_()
        for name, buffer in module.named_buffers():
            if "positional_embedding" in name:
                buffer.zero_()
    hop = length_at(encoder.rate, encoder.grid.hop)
    period = np.random.default_rng(0).standard_normal(math.gcd(160, hop))
    background = np.resize(0.01 * period, max(SAMPLES, 50 * hop)).astype(np.float32)
    wave = background.copy()
    wave[sample] += 0.5
    path = encoder if encoder.has_fast_path else Plain(encoder)
    (states,) = Runner(path, module, [layer], FLOAT32).encode([wave])
    frames = states[:, 0].astype(np.float32)
    moved = np.linalg.norm(frames - np.median(frames, axis=0), axis=1)
    moved[:2] = moved[-2:] = 0  # Padding at the edges moves these too.
    return moved


@pytest.mark.parametrize(
    "kind", [*(each for each in ALL_MODELS if each != "mimi"), "logmel", "mfcc"]
)
def test_an_impulse_at_a_frames_centre_moves_that_frame_most(tiny_model, kind):
    encoder = find_encoder(kind if kind not in ALL_MODELS else str(tiny_model(kind)))
    for frame in (7, 31):
        centre = round(encoder.grid.times(0, 50)[frame] * 16_000)
        assert response(encoder, 0, centre).argmax() == frame


@pytest.mark.parametrize("kind", ["parakeet", "moonshine"])
def test_a_long_frame_lies_within_a_quarter_of_a_hop_of_its_time(tiny_model, kind):
    encoder = find_encoder(str(tiny_model(kind)))
    centre = round(encoder.grid.times(0, 50)[20] * 16_000)
    for offset in (-encoder.grid.hop // 4, encoder.grid.hop // 4):
        assert response(encoder, 0, centre + offset).argmax() == 20


def test_a_causal_frame_is_the_first_to_hear_the_hop_after_its_time(tiny_model):
    encoder = find_encoder(str(tiny_model("mimi")))
    module, quiet = encoder.load(), np.zeros(24_000, np.float32)
    still = encoder.reference(module, quiet)[3]
    centre = round(encoder.grid.times(0, 50)[10] * 24_000)
    for offset, first in [(-1, 9), (0, 10), (959, 10), (960, 11)]:
        wave = quiet.copy()
        wave[centre + offset] = 100
        moved = (encoder.reference(module, wave)[3] != still).any(1)
        assert moved.nonzero()[0] == first


@pytest.mark.parametrize("kind", ["stable-norm", "group-norm"])
@pytest.mark.parametrize("number", range(7))
def test_an_impulse_moves_the_frames_of_a_convolution_whose_field_holds_it(
    tiny_model, kind, number
):
    encoder = find_encoder(str(tiny_model(kind))).convolutions()[number]
    hops, fields = (5, 10, 20, 40, 80, 160, 320), (10, 20, 40, 80, 160, 240, 400)
    assert (encoder.grid.hop, encoder.grid.min_samples) == (hops[number], fields[number])
    sample = 8_203
    moved = response(encoder, number, sample)
    centres = encoder.grid.times(0, len(moved)) * 16_000
    in_field = np.abs(centres - (sample + 0.5)) < fields[number] / 2
    assert moved[in_field].max() > 20 * moved[~in_field].max()
