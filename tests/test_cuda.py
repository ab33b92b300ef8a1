"""The GPU's branches: their values on a CPU, their habits on the meta device, and on a GPU."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch

import embstore
from benchmarks import _gpu_check
from embstore.compute import devices, lanes
from embstore.compute.settings import exact_float32
from embstore.compute.shortage import with_room
from embstore.compute.transfers import to_device, to_host
from embstore.ingest.encoders import convolutions, find_encoder, shapes
from embstore.ingest.execute import runner as runner_module
from embstore.ingest.execute.runner import FLOAT32, Runner, half_precision_ladder
from tests.support.corpora import noise
from tests.support.models import PlainModel, worst_error
from tests.support.stores import write_speakers
from tests.support.tracing import (
    META,
    Trace,
    conversational_seconds,
    gpu_batches,
    padded_share,
    traced,
)

CPU = torch.device("cpu")
KINDS = ["group-norm", "wavlm-large", "data2vec", "conformer", "whisper"]
WAVES = [noise(seconds, seed) for seed, seconds in enumerate([1, 0.035, 4, 0.3333])]


@pytest.fixture(autouse=True)
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def assert_plain(store, model, bound):
    plain = PlainModel(model)
    paths = Path("corpus").rglob("*.wav")
    pairs = [(store.hidden(model.name, path.stem), soundfile.read(path)[0]) for path in paths]
    assert max(worst_error(stored, plain(wave)) for stored, wave in pairs) < bound


def make_runner(folder, device=CPU, arithmetic=FLOAT32):
    encoder = find_encoder(str(folder))
    return Runner(encoder, encoder.load().to(device), range(4), arithmetic)


@pytest.mark.parametrize("kind", KINDS[:4])
def test_few_shapes_give_plain_transformers_values(tiny_model, kind, monkeypatch):
    for module in (shapes, convolutions):
        monkeypatch.setattr(module, "wants_few_shapes", lambda device: True)
    monkeypatch.setattr(convolutions, "_GPU_TILING", (2560, (16, 3)))
    monkeypatch.setattr(shapes, "_TILE_ROWS", 20)
    plain = PlainModel(tiny_model(kind))
    for states, wave in zip(make_runner(tiny_model(kind)).encode(WAVES), WAVES, strict=True):
        assert worst_error(states.transpose(1, 0, 2), plain(wave)) < 1e-3


@pytest.mark.parametrize("kind", KINDS)
def test_a_gpu_gets_few_shapes_and_is_never_waited_for(tiny_model, kind):
    runner = make_runner(tiny_model(kind), META, half_precision_ladder(3)[1])
    batches = gpu_batches(runner.encoder, conversational_seconds(0.3))
    assert padded_share(runner.encoder, batches) <= 1.2
    assert max(len(each) * runner.encoder.cost(max(each)) for each in batches) < 250 * 16_000
    with exact_float32():
        trace = traced(runner, [batches[0], batches[len(batches) // 3], batches[-1]])
    assert 0 < len(trace.convolutions) <= 14
    assert "cuDNN" not in trace.attention


@pytest.mark.parametrize("kind", ["group-norm", "conformer"])
def test_clips_take_few_launches(tiny_model, kind):
    runner = make_runner(tiny_model(kind), META, half_precision_ladder(3)[0])
    assert traced(runner, gpu_batches(runner.encoder, [0.125] * 800)).launches < 5 * 100


@pytest.mark.parametrize(
    "fault",
    [
        lambda rows: rows[torch.arange(2)],
        lambda rows: rows[[0, 1]],
        lambda rows: torch.ones(2).to(rows),
        lambda rows: torch.tensor([1], device=META),
    ],
)
def test_the_trace_is_strict(fault):
    with pytest.raises(AssertionError), Trace():
        fault(torch.empty(4, device=META))


def test_batches_that_do_not_fit_are_halved_for_a_while(tiny_model, monkeypatch):
    runner, waves = make_runner(tiny_model()), [WAVES[0], WAVES[3]] * 2
    expected, network, attempts = runner.encode(waves), runner._network, []

    def cramped(waves, last_layer):
        attempts.append(len(waves))
        if len(waves) > 2:
            raise torch.OutOfMemoryError
        return network(waves, last_layer)

    runner._network = cramped
    for _ in range(2):
        for states, whole in zip(runner.encode(waves), expected, strict=True):
            np.testing.assert_allclose(states, whole, atol=5e-3)
    assert attempts == [4, 4, 2, 2, 2, 2]
    later = runner_module.time.monotonic() + 100
    monkeypatch.setattr(runner_module.time, "monotonic", lambda: later)
    runner.encode(waves)
    assert attempts[6] == 4


def test_a_lane_that_another_leaves_no_room_waits_for_it():
    busy, short = threading.Event(), threading.Event()

    def large():
        busy.set()
        assert short.wait(10)
        busy.clear()

    def other():
        if busy.is_set():
            short.set()
            raise torch.OutOfMemoryError
        return "done"

    with ThreadPoolExecutor(1) as pool:
        pool.submit(with_room, CPU, large)
        assert busy.wait(10)
        assert with_room(CPU, other) == "done"


def test_lanes_have_true_float32_and_the_callers_settings_come_back(request):
    backends = torch.backends
    matmul = backends.cuda.matmul
    request.addfinalizer(partial(setattr, matmul, "fp32_precision", matmul.fp32_precision))
    matmul.fp32_precision = "tf32"

    def settings():
        precisions = matmul.fp32_precision, backends.cudnn.conv.fp32_precision
        return *precisions, backends.cuda.cudnn_sdp_enabled()

    with lanes.lanes(CPU) as pool:
        with lanes.lanes(CPU):
            pass
        assert pool.submit(settings).result() == ("ieee", "ieee", False)
    assert settings() == ("tf32", "tf32", True)


def test_the_last_task_takes_the_cores_of_idle_lanes(monkeypatch):
    monkeypatch.setattr(lanes, "_LONG_STEP_SECONDS", -1)
    monkeypatch.setattr(lanes, "cores", lambda: 2)

    def threads():
        before = torch.get_num_threads()
        lanes.take_idle_cores()
        return before, torch.get_num_threads()

    with lanes.lanes(CPU) as pool:
        assert pool.submit(threads).result() == (1, 2)
        done = threading.Event()
        pool.submit(done.wait, 10)
        assert pool.submit(threads).result() == (1, 1)
        done.set()


def test_the_wave_of_whispers_check_is_not_encoded_again(tiny_model, monkeypatch):
    launch, sizes = Runner.launch, []
    monkeypatch.setattr(
        Runner, "launch", lambda *given: sizes.append(len(given[1])) or launch(*given)
    )
    corpus = write_speakers(Path("corpus"), takes=1)
    store = embstore.ingest_corpus(corpus, models=[str(tiny_model("whisper"))], device="cpu")
    assert sizes == [1, 1, 1]
    assert_plain(store, tiny_model("whisper"), 1e-3)


@pytest.mark.parametrize(
    ("cards", "chosen"),
    [([(7, 0)], "cpu"), ([(7, 0), (8, 9)], "cuda:1"), ([(10, 0)], "cpu"), ([(13, 0)], "cuda:0")],
)
def test_auto_passes_over_a_card_without_kernels(monkeypatch, cards, chosen):
    monkeypatch.setattr(devices, "_gpu_count", lambda: len(cards))
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_86", "compute_120"])
    monkeypatch.setattr(torch.cuda, "get_device_capability", cards.__getitem__)
    assert str(devices.pick_device()) == chosen
    if chosen != "cuda:0":
        with pytest.raises(embstore.InputError, match="no kernels for the card cuda:0"):
            devices.pick_device("cuda")


@pytest.mark.gpu
def test_a_download_outlives_the_next_one():
    values = [np.full((5, size), size, np.float16) for size in (3, 2, 900)]
    copies = [to_host(to_device(each, torch.device("cuda"))) for each in values]
    assert all(map(np.array_equal, copies, values, strict=True))


@pytest.mark.gpu
@pytest.mark.parametrize("kind", KINDS)
def test_an_ingest_on_a_gpu_stores_plain_transformers_values(tiny_model, kind):
    write_speakers(Path("corpus"))
    store = embstore.ingest_corpus("corpus", models=[str(tiny_model(kind)), "mfcc"], device="cuda")
    assert_plain(store, tiny_model(kind), 5e-3)


def test_the_gpu_check_writes_one_file_whatever_happens(monkeypatch, capsys):
    monkeypatch.setattr(devices, "_gpu_count", lambda: 0)
    assert _gpu_check.main() == 1
    assert "There is no GPU" in capsys.readouterr().out
    assert "There is no GPU" in _gpu_check.REPORT.read_text()

    Path("slow.py").write_text("import time; time.sleep(60)")
    monkeypatch.setattr(_gpu_check, "pick_device", lambda: torch.device("cuda"))
    monkeypatch.setattr(_gpu_check, "STEPS", {"slow": 0.1, "calendar 2000 1": 60})
    assert _gpu_check.main() == 1
    for text in ("Stopped after", "January 2000", "Status 0", "Not all passed"):
        assert text in _gpu_check.REPORT.read_text()
