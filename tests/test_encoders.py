"""One contract for every encoder family."""

import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

import embstore
from embstore import InputError
from embstore.compute.lanes import lanes
from embstore.compute.onednn import has_onednn
from embstore.ingest.encoders import find_encoder
from embstore.ingest.encoders.kernels import (
    FUSED_ATTENTION_FRAMES,
    CpuKernels,
    Kernels,
    OneDnnKernels,
)
from embstore.ingest.execute import calibration, pipeline
from embstore.ingest.execute.runner import FLOAT32, Arithmetic, Runner, half_precision_ladder
from tests.support.corpora import noise, write_audio
from tests.support.models import TINY_MODELS, PlainModel, worst_error

CPU = torch.device("cpu")
ONEDNN = Arithmetic("oneDNN", OneDnnKernels())
WAVES = [noise(seconds, seed) for seed, seconds in enumerate([20, 1, 0.1, 3.3333])]

needs_onednn = pytest.mark.skipif(not has_onednn(), reason="needs oneDNN")


@cache
def plain_states(folder):
    return list(map(PlainModel(folder), WAVES))


def make_runner(folder, arithmetic=FLOAT32, layers=range(4), device="cpu"):
    encoder = find_encoder(str(folder))
    return Runner(encoder, encoder.load().to(device), layers, arithmetic)


@pytest.mark.parametrize("kind", TINY_MODELS)
@pytest.mark.parametrize(
    ("arithmetic", "device", "bound"),
    [
        pytest.param(Arithmetic("float32", CpuKernels()), "cpu", 1e-3, id="float32"),
        pytest.param(ONEDNN, "cpu", 1e-3, id="onednn", marks=needs_onednn),
        pytest.param(half_precision_ladder(3)[0], "cpu", 5e-3, id="float16"),
        pytest.param(half_precision_ladder(3)[0], "cuda", 5e-3, id="cuda", marks=pytest.mark.gpu),
    ],
)
def test_a_mixed_batch_equals_plain_transformers(tiny_model, kind, arithmetic, device, bound):
    batch = make_runner(tiny_model(kind), arithmetic, device=device).encode(WAVES)
    for states, plain in zip(batch, plain_states(tiny_model(kind)), strict=True):
        assert worst_error(states.transpose(1, 0, 2), plain) < bound


@pytest.mark.parametrize("kind", TINY_MODELS)
def test_the_reference_of_the_check_is_plain_transformers(tiny_model, kind):
    encoder = find_encoder(str(tiny_model(kind)))
    layers = encoder.reference(encoder.load(), WAVES[1])
    assert worst_error(torch.stack(list(layers.values())), plain_states(tiny_model(kind))[1]) < 1e-5


@pytest.mark.parametrize("kind", TINY_MODELS)
def test_stopping_early_gives_the_same_layers(tiny_model, kind):
    plain = PlainModel(tiny_model(kind))(WAVES[1])
    for layers in ([0], [1, 2]):
        (states,) = make_runner(tiny_model(kind), layers=layers).encode(WAVES[1:2])
        assert worst_error(states.transpose(1, 0, 2), plain[layers]) < 1e-3


@pytest.mark.parametrize("kind", TINY_MODELS)
def test_frame_counts_are_the_models_own(tiny_model, kind):
    grid, plain = find_encoder(str(tiny_model(kind))).grid, PlainModel(tiny_model(kind))
    for samples in (grid.min_samples, 719, 720, 960, 961, 5520):
        assert grid.count(samples) == plain(WAVES[1][:samples]).shape[1]
    assert grid.count(grid.min_samples - 1) == 0


def test_frame_times_follow_the_configuration(tiny_model):
    assert find_encoder(str(tiny_model())).grid.times(0, 2).tolist() == [0.0125, 0.0325]
    assert find_encoder(str(tiny_model("whisper"))).grid.times(0, 2).tolist() == [0, 0.02]


def calibrate(folder, candidates):
    with lanes(CPU) as pool:
        encoder = find_encoder(str(folder))
        return calibration.calibrate(encoder, range(4), WAVES[1:], CPU, candidates, pool)


def altered(source, folder, change):
    shutil.copytree(source, folder)
    weights = safetensors.torch.load_file(folder / "model.safetensors")
    change(weights)
    safetensors.torch.save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return folder


def test_calibration_raises_precision_until_the_bound_holds(tiny_model, monkeypatch):
    ladder = half_precision_ladder(3)
    monkeypatch.setitem(calibration.ERROR_BOUNDS, "cpu", 5e-3)
    assert calibrate(tiny_model(), ladder)[1].arithmetic == "float16 products"
    monkeypatch.setitem(calibration.ERROR_BOUNDS, "cpu", 4e-4)
    runner, check = calibrate(tiny_model(), ladder)
    assert (runner.arithmetic, check.utterances) == (FLOAT32, 3)
    assert 0 < check.error < 4e-4
    monkeypatch.setitem(calibration.ERROR_BOUNDS, "cpu", 1e-6)
    with pytest.raises(InputError, match="even in float32"):
        calibrate(tiny_model(), ladder)


@pytest.mark.parametrize("fault", ["errs", "raises"])
@pytest.mark.parametrize(
    ("kind", "path"), [("group-norm", "plain"), ("stable-norm", "plain, in batches")]
)
def test_a_fast_path_that_fails_falls_back_to_the_plain_one(
    tiny_model, monkeypatch, kind, path, fault
):
    attend = Kernels.attend
    faulty = (lambda *given: 2 * attend(*given)) if fault == "errs" else None
    monkeypatch.setattr(Kernels, "attend", faulty)
    runner, check = calibrate(tiny_model(kind), [FLOAT32])
    assert check.arithmetic == f"float32 ({path})"
    for states, plain in zip(runner.encode(WAVES), plain_states(tiny_model(kind)), strict=True):
        assert worst_error(states.transpose(1, 0, 2), plain) < 1e-3


@needs_onednn
def test_the_check_runs_the_attention_of_long_utterances(tiny_model, cli, monkeypatch):
    attend = OneDnnKernels.attend

    def faulty(self, query, key, value, queries, keys, *rest):
        is_long = max(keys.lengths) >= FUSED_ATTENTION_FRAMES
        return (1 + is_long) * attend(self, query, key, value, queries, keys, *rest)

    monkeypatch.setattr(OneDnnKernels, "attend", faulty)
    monkeypatch.setattr(pipeline, "arithmetics", lambda device, depth: [ONEDNN, FLOAT32])
    for number, seconds in enumerate([0.5] * 8 + [3.3]):
        write_audio(Path(f"corpus/{number}.wav"), noise(seconds, number))
    cli("ingest", "corpus", "--model", tiny_model())
    (stored,) = embstore.open("store").manifest.sets
    assert [check.arithmetic for check in stored.checks] == ["float32"]


def test_a_product_that_overflows_float16_is_redone_in_float32(tiny_model, tmp_path):
    name = "wav2vec2.encoder.layers.1.feed_forward.output_dense.weight"
    folder = altered(tiny_model(), tmp_path / "loud", lambda weights: weights[name].mul_(1e6))
    (states,) = make_runner(folder, half_precision_ladder(3)[0]).encode(WAVES[1:2])
    assert worst_error(states.transpose(1, 0, 2), PlainModel(folder)(WAVES[1])) < 1e-3


def test_a_model_whose_layers_overflow_float16_is_refused(tiny_model, tmp_path):
    name = "wav2vec2.encoder.layers.2.final_layer_norm.weight"
    folder = altered(tiny_model(), tmp_path / "loud", lambda weights: weights[name].mul_(1e6))
    with pytest.raises(InputError, match="not finite in float16"):
        calibrate(folder, [FLOAT32])


def test_missing_weights_are_never_left_random(tiny_model, tmp_path):
    name = "wav2vec2.encoder.layers.1.attention.q_proj.weight"
    folder = altered(tiny_model(), tmp_path / "gappy", lambda weights: weights.pop(name))
    with pytest.raises(InputError, match=r"lacks encoder weights.*q_proj"):
        make_runner(folder)


def test_weights_may_be_a_bin_file_but_its_code_is_never_run(tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model(), tmp_path / "pickled")
    torch.save(
        safetensors.torch.load_file(folder / "model.safetensors"), folder / "pytorch_model.bin"
    )
    (folder / "model.safetensors").unlink()
    expected = make_runner(tiny_model()).encode(WAVES[1:2])
    np.testing.assert_allclose(make_runner(folder).encode(WAVES[1:2]), expected, atol=5e-3)

    class Code:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"weight": Code()}, folder / "pytorch_model.bin")
    with pytest.raises(InputError, match="do not load"):
        make_runner(folder)
    assert not (tmp_path / "ran").exists()
