"""From audio files to features on disk, with the loading of the model.

The models have the real shapes and random weights, so this needs no network. Files go to the
temporary folder: set TMPDIR to try another disk.
`python -m benchmarks.ingest --help` has other sizes.
"""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import click
import numpy as np
import soundfile
import torch
import transformers
from torch.utils.flop_counter import FlopCounterMode

import embstore
from benchmarks._models import MODELS, save_model
from benchmarks._plain_ingest import encode
from benchmarks.harness import report, timed, timed_alone
from embstore.compute.devices import pick_device
from embstore.compute.onednn import has_onednn, onednn_linear, pack_for_onednn
from embstore.ingest.encoders import find_encoder
from embstore.ingest.execute.calibration import ERROR_BOUNDS
from embstore.ingest.execute.run import run_ingest
from embstore.ingest.planning.plan import plan_ingest

UTTERANCES = {
    "cpu": {"wav2vec2-base": 16, "whisper-base": 16},
    "cuda": {"wav2vec2-base": 1000, "whisper-small": 1000},
}
# Batch size, and whether in float16. Padding changes wav2vec2's values, so batches are not exact.
BATCHES = {"cpu": (4, False), "cuda": (32, True)}
BASELINES = ("loop", "batches", "runtimes")


def run(device: torch.device) -> None:
    for name, count in UTTERANCES[device.type].items():
        compare(name, count, device)


@click.command()
@click.argument(
    "model", type=click.Choice([each for each in MODELS if each.startswith(("wav2", "wh"))])
)
@click.argument("utterances", type=click.IntRange(1))
@click.option("--against", type=click.Choice(BASELINES), multiple=True, default=BASELINES)
@click.option("--device", default="auto")
def main(model: str, utterances: int, against: tuple[str, ...], device: str) -> None:
    """The benchmark at another size."""
    compare(model, utterances, pick_device(device), against)


def compare(
    name: str, count: int, device: torch.device, against: Sequence[str] = BASELINES
) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        model, corpus, out = save_model(folder / name), folder / "corpus", folder / "out"
        lengths = _write_corpus(corpus, count)
        ours = timed_alone(_ingest, model, corpus, folder / "store", device)
        store = embstore.open(folder / "store")
        work = f"Ingest of {name}, {count} utterances of 0.3 to 15 s"
        for baseline, function, is_exact in _baselines(model, device, against):
            theirs, remark = timed_alone(function, model, corpus, out), "padded, so not compared"
            if is_exact:
                saved = list(out.glob("*.npy"))
                error = max(_error(store, name, path) for path in saved)
                assert len(saved) == count and error < ERROR_BOUNDS[device.type], (baseline, error)
                remark = f"worst error {error:.1e}"
            report(work, baseline, theirs, ours, remark)
            shutil.rmtree(out)
        plain = timed(_write_and_sync, folder / "plain", store.manifest.sets[0].bytes)
        print(
            f"  {lengths.sum() / ours.seconds:.1f} times real time; "
            f"{plain.seconds / ours.seconds:.0%} of the disk's write rate; "
            f"{ours.peak_gigabytes:.2f} GB of memory"
        )
        if device.type == "cpu":
            rate, peak = _operations(model, lengths) / ours.seconds, _peak_rate()
            print(
                f"  {rate / 1e9:.0f} GFLOP/s, {rate / peak:.0%} of the best matrix product's "
                f"{peak / 1e9:.0f}"
            )


def _baselines(
    model: Path, device: torch.device, against: Sequence[str]
) -> Iterator[tuple[str, Callable[[Path, Path, Path], None], bool]]:
    """Each one's name and function, and whether its values are those of an utterance alone."""
    if "loop" in against:
        yield "float32 loop", partial(encode, device=device, batch_size=1, half=False), True
    if "batches" in against:
        size, half = BATCHES[device.type]
        name = f"sorted {'float16' if half else 'float32'} batches of {size}"
        yield name, partial(encode, device=device, batch_size=size, half=half), False
    if "runtimes" not in against or device.type != "cpu":
        return
    if not all(map(find_spec, ("onnx", "onnxruntime", "openvino"))):
        print("  Skipped ONNX Runtime and OpenVINO. To have them: pip install -e '.[bench]'")
        return
    from benchmarks import _runtimes

    _runtimes.export(model)
    yield "ONNX Runtime", _runtimes.on_onnx_runtime, True
    yield "OpenVINO", _runtimes.on_openvino, True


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


if __name__ == "__main__":
    main()
