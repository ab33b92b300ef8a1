"""From audio files to features on disk, with the loading of the model.

The models have the real shapes and random weights, so this needs no network. Files go to the
temporary folder: set TMPDIR to try another disk.
"""

import os
import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import soundfile
import torch
import transformers
from torch.utils.flop_counter import FlopCounterMode

import embstore
from benchmarks._plain_ingest import encode
from benchmarks.harness import report, timed, timed_alone
from embstore.compute.onednn import has_onednn, onednn_linear, pack_for_onednn
from embstore.ingest.encoders import find_encoder
from embstore.ingest.execute.calibration import ERROR_BOUNDS
from embstore.ingest.execute.run import run_ingest
from embstore.ingest.planning.plan import plan_ingest

UTTERANCES = {
    "cpu": {"wav2vec2-base": 80, "whisper-small": 48},
    "cuda": {"wav2vec2-base": 2000, "whisper-small": 2000},
}
# Batch size, and whether in float16. Padding changes wav2vec2's values, so only the loop is exact.
BATCHES = {"cpu": (4, False), "cuda": (32, True)}


def run(device: torch.device) -> None:
    for name, count in UTTERANCES[device.type].items():
        with tempfile.TemporaryDirectory() as temporary:
            _compare(name, count, Path(temporary), device)


def _compare(name: str, count: int, folder: Path, device: torch.device) -> None:
    model, corpus = _save_model(folder / name), folder / "corpus"
    lengths = _write_corpus(corpus, count)
    size, half = BATCHES[device.type]
    batches = timed_alone(encode, model, corpus, folder / "batches", device, size, half)
    shutil.rmtree(folder / "batches")
    loop = timed_alone(encode, model, corpus, folder / "loop", device, 1, False)
    ours = timed_alone(_ingest, model, corpus, folder / "store", device)
    store = embstore.open(folder / "store")
    error = max(_error(store, name, path) for path in folder.glob("loop/*.npy"))
    assert error < ERROR_BOUNDS[device.type], error

    work = f"Ingest of {name}, {count} utterances of 0.3 to 15 s"
    remark = f"{lengths.sum() / ours.seconds:.1f} times real time, worst error {error:.1e}"
    report(work, "float32 loop", loop, ours, remark)
    written = store.manifest.sets[0].bytes
    share = timed(_write_and_sync, folder / "plain", written).seconds / ours.seconds
    baseline = f"sorted {'float16' if half else 'float32'} batches of {size}"
    report(work, baseline, batches, ours, f"{share:.0%} of the disk's write rate")
    if device.type == "cpu":
        rate, peak = _operations(model, lengths) / ours.seconds, _peak_rate()
        print(
            f"  {rate / 1e9:.0f} GFLOP/s, {rate / peak:.0%} of the best matrix product's "
            f"{peak / 1e9:.0f}; {ours.peak_gigabytes:.2f} GB of memory"
        )


def _save_model(folder: Path) -> Path:
    torch.manual_seed(0)
    transformers.utils.logging.disable_progress_bar()
    if "whisper" in folder.name:
        config = transformers.WhisperConfig(
            d_model=768,
            encoder_layers=12,
            encoder_attention_heads=12,
            encoder_ffn_dim=3072,
            decoder_layers=0,
        )
        parts = transformers.WhisperModel(config), transformers.WhisperFeatureExtractor()
    else:
        model = transformers.Wav2Vec2Model(transformers.Wav2Vec2Config())
        parts = model, transformers.Wav2Vec2FeatureExtractor()
    for part in parts:
        part.save_pretrained(folder)
    return folder


def _write_corpus(folder: Path, count: int) -> np.ndarray:
    random = np.random.default_rng(0)
    lengths = random.uniform(0.3, 15, count)
    for number, seconds in enumerate(lengths):
        path = folder / f"speaker{number % 10}" / f"{number}.flac"
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, 0.1 * random.standard_normal(int(seconds * 16_000)), 16_000)
    return lengths


def _ingest(model: Path, corpus: Path, store: Path, device: torch.device) -> None:
    plan = plan_ingest(corpus, store, [find_encoder(str(model))])
    assert run_ingest(plan, device).is_empty()


def _error(store, model: str, saved: Path) -> float:
    plain = np.load(saved).astype(np.float32)
    difference = store.hidden(model, saved.stem).values - plain
    return max(np.linalg.norm(difference, axis=(1, 2)) / np.linalg.norm(plain, axis=(1, 2)))


def _operations(model: Path, lengths: np.ndarray) -> int:
    """Those of the products and convolutions in plain transformers."""
    config = transformers.AutoConfig.from_pretrained(model)
    module = transformers.AutoModel.from_config(config, attn_implementation="eager").eval()
    module = (module.encoder if "whisper" in model.name else module).to("meta")
    with FlopCounterMode(display=False) as counter:
        for seconds in lengths:
            shape = (80, 3000) if "whisper" in model.name else (int(seconds * 16_000),)
            module(torch.empty(1, *shape, device="meta"))
    return counter.get_total_flops()


def _peak_rate() -> float:
    """The better of torch's own float32 product and oneDNN's, on every core."""
    rows, weight = torch.ones(1024, 768), torch.ones(3072, 768)
    products = [partial(torch.nn.functional.linear, rows, weight)]
    products += [partial(onednn_linear, rows, pack_for_onednn(weight))] if has_onednn() else []
    best = min(timed(product).seconds for product in products for _ in range(30))
    return 2 * rows.numel() * len(weight) / best


def _write_and_sync(path: Path, size: int) -> None:
    block = os.urandom(2**24)
    with path.open("wb") as file:
        for _ in range(size // len(block)):
            file.write(block)
        os.fsync(file.fileno())
