"""The encoder contract for families that run transformers' own forward pass."""

import json
import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
import torch
import transformers

import embstore
from embstore import InputError
from embstore.compute.devices import pick_device
from embstore.compute.lanes import lanes
from embstore.ingest.audio import length_at
from embstore.ingest.encoders import find_encoder
from embstore.ingest.encoders.plain import batches_exactly
from embstore.ingest.encoders.undescribed import measure_grid
from embstore.ingest.execute.calibration import calibrate
from embstore.ingest.execute.runner import FLOAT32
from tests.support.corpora import noise
from tests.support.models import PLAIN_MODELS, WholeModel, worst_error

WAVES = [noise(seconds, seed) for seed, seconds in enumerate([4.5, 1, 0.1, 2.3333])]

whole_model = cache(WholeModel)


@pytest.mark.parametrize("kind", PLAIN_MODELS)
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_a_mixed_batch_equals_the_whole_model(tiny_model, kind, device):
    encoder, device = find_encoder(str(tiny_model(kind))), pick_device(device)
    with lanes(device) as pool:
        runner, check = calibrate(encoder, range(4), WAVES[1:2], device, [FLOAT32], pool)
        batch = pool.submit(runner.encode, WAVES).result()
    assert "plain" in check.arithmetic
    for states, wave in zip(batch, WAVES, strict=True):
        assert worst_error(states.transpose(1, 0, 2), whole_model(tiny_model(kind))(wave)) < 1e-3


@pytest.mark.parametrize("kind", PLAIN_MODELS)
def test_frame_counts_are_the_models_own(tiny_model, kind):
    encoder = find_encoder(str(tiny_model(kind)))
    grid, step = encoder.grid, encoder.grid.min_samples + 3 * encoder.grid.hop
    for samples in (step - 1, step):
        wave = WAVES[0][: length_at(encoder.rate, samples)]
        assert grid.count(samples) == whole_model(tiny_model(kind))(wave).shape[1]
    shortest = encoder.reference(
        encoder.load(), WAVES[0][: length_at(encoder.rate, grid.min_samples)]
    )
    assert all(layer.shape == (1, 32) and layer.isfinite().all() for layer in shortest.values())


@pytest.mark.parametrize(
    ("kind", "is_exact"),
    [("qwen2.5-omni", True), ("undescribed", True), ("moonshine", False), ("mimi", False)],
)
def test_batches_are_used_only_where_padding_changes_no_frame(tiny_model, kind, is_exact):
    """Mimi's padding reaches the last frame alone, and not where a wave is whole hops long."""
    encoder = find_encoder(str(tiny_model(kind)))
    assert batches_exactly(encoder, encoder.load(), noise(0.96)) == is_exact


def test_mimi_hears_24_khz_from_the_original(tiny_model, cli):
    wave = np.random.default_rng(0).uniform(-0.3, 0.3, 88_200).astype(np.float32)
    soundfile.write("talk.wav", wave, 44_100, "FLOAT")
    Path("sheet.csv").write_text("utterance,audio,start,end\na,talk.wav,0.5,1.61\n")
    cli("ingest", "sheet.csv", "--model", tiny_model("mimi"))
    store = embstore.open("store")
    stored = store.hidden("mimi", store.utterances["utterance"][0])
    heard = soxr.resample(wave, 44_100, 24_000)[12_000:38_640]
    assert worst_error(stored, whole_model(tiny_model("mimi"))(heard)) < 1e-3
    np.testing.assert_allclose(stored["time"][:2], [0.5, 0.54])


@pytest.mark.parametrize("kind", ["mimi", "parakeet", "voxtral"])
def test_a_long_utterance_and_an_untrained_twin_are_stored_whole(tiny_model, cli, kind):
    Path("corpus").mkdir()
    soundfile.write("corpus/a.wav", noise(31.0001), 16_000)
    cli("ingest", "corpus", "--model", f"{tiny_model(kind)}:untrained", "--layers", "2")
    frames = {"mimi": 776, "parakeet": 388, "voxtral": 1551}[kind]
    assert embstore.open("store").hidden(f"{kind}:untrained", "a").shape == (1, frames, 32)


@pytest.mark.parametrize("kind", ["group-norm", "moonshine"])
def test_a_measured_grid_is_the_described_one(tiny_model, kind):
    encoder = find_encoder(f"{tiny_model(kind)}:untrained")
    module = encoder.load()
    assert (
        measure_grid(lambda wave: encoder.forward(module, **encoder.inputs(wave))) == encoder.grid
    )


def test_frames_that_lie_elsewhere_than_their_counts_suggest_are_not_guessed():
    def delayed(wave):
        return [torch.from_numpy(np.roll(wave, 200)).unfold(0, 400, 320)[None]]

    with pytest.raises(ValueError, match="impulse"):
        measure_grid(delayed)


def test_an_architecture_without_a_measurable_grid_is_refused(tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model(), tmp_path / "other")
    (folder / "config.json").write_text(json.dumps({"model_type": "bert"}))
    with pytest.raises(InputError, match='architecture "bert", which is no audio encoder'):
        find_encoder(str(folder))
    # Its blocks run at half the rate of its output.
    sizes = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 8}
    transformers.SEWConfig(**sizes, conv_dim=(8,) * 13).save_pretrained(folder)
    with pytest.raises(InputError, match='"sew", whose frame times embstore cannot establish'):
        find_encoder(str(folder))
