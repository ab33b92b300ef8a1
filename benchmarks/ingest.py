"""From audio files to features on disk, with the loading of the model."""

import tempfile
from pathlib import Path

import numpy as np
import soundfile
import torch
from transformers import (
    Wav2Vec2FeatureExtractor,
    Wav2Vec2Model,
    WhisperFeatureExtractor,
    WhisperModel,
)
from transformers.utils import logging

import embstore
from benchmarks.harness import report, timed_alone
from embstore.ingest.calibration import ERROR_BOUNDS
from embstore.ingest.corpora import read_corpus
from embstore.ingest.encoders import find_encoder
from embstore.ingest.plan import plan_ingest
from embstore.ingest.run import run_ingest

UTTERANCES = {"facebook/wav2vec2-base-960h": 100, "openai/whisper-small": 60}


def run(device: torch.device) -> None:
    for model, count in UTTERANCES.items():
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            seconds = _write_corpus(folder / "corpus", count)
            theirs = timed_alone(_plain_loop, model, folder, device)
            ours = timed_alone(_ingest, model, folder, device)
            error = _worst_error(model, folder)
            assert error < ERROR_BOUNDS[device.type], error
            report(
                f"Ingest of {model}, {count} utterances of 0.3 to 15 s",
                "transformers loop",
                theirs,
                ours,
                f"{seconds / ours.seconds:.0f} times real time, {ours.peak_gigabytes:.1f} GB, "
                f"worst error {error:.1e}",
            )


def _write_corpus(folder: Path, count: int) -> float:
    random = np.random.default_rng(0)
    lengths = random.uniform(0.3, 15, count)
    for number, seconds in enumerate(lengths):
        path = folder / f"speaker{number % 10}" / f"{number}.flac"
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, 0.1 * random.standard_normal(int(seconds * 16_000)), 16_000)
    return lengths.sum()


@torch.inference_mode()
def _plain_loop(name: str, folder: Path, device: torch.device) -> None:
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    if "whisper" in name:
        extract = WhisperFeatureExtractor.from_pretrained(name)
        model = WhisperModel.from_pretrained(name, dtype=torch.float32).encoder.to(device)
    else:
        extract = Wav2Vec2FeatureExtractor.from_pretrained(name)
        model = Wav2Vec2Model.from_pretrained(name, dtype=torch.float32).to(device)
    for path in sorted(folder.glob("corpus/*/*.flac")):
        wave, rate = soundfile.read(path, dtype="float32")
        inputs = extract(wave, sampling_rate=rate, return_tensors="pt").to(device)
        states = torch.cat(model(**inputs, output_hidden_states=True).hidden_states)
        np.save(folder / path.stem, states[:, : -(-len(wave) // 320)].half().cpu().numpy())


def _ingest(model: str, folder: Path, device: torch.device) -> None:
    plan = plan_ingest(read_corpus(folder / "corpus"), folder / "store", [find_encoder(model)])
    assert run_ingest(plan, device).is_empty()


def _worst_error(model: str, folder: Path) -> float:
    store, errors = embstore.open(folder / "store"), []
    for path in folder.glob("*.npy"):
        plain = np.load(path).astype(np.float32)
        difference = store.hidden(model, path.stem).values - plain
        errors += list(np.linalg.norm(difference, axis=(1, 2)) / np.linalg.norm(plain, axis=(1, 2)))
    return max(errors)
