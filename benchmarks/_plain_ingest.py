"""What a skilled user would write with transformers, saving a `.npy` file for each utterance."""

from concurrent.futures import ThreadPoolExecutor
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


def frame_count(samples: int, is_whisper: bool) -> int:
    return -(-samples // 320) if is_whisper else (samples - 400) // 320 + 1


@torch.inference_mode()
def encode(
    model_folder: Path, corpus: Path, out: Path, device: torch.device, batch_size: int, half: bool
) -> None:
    """Length-sorted batches with writer threads. A batch size of 1 is the plain loop."""
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    dtype = torch.float16 if half else torch.float32
    is_whisper = "whisper" in model_folder.name
    if is_whisper:
        extract = WhisperFeatureExtractor.from_pretrained(model_folder)
        model = WhisperModel.from_pretrained(model_folder, dtype=dtype).encoder.to(device)
        options = {"device": str(device)}
    else:
        extract = Wav2Vec2FeatureExtractor.from_pretrained(model_folder)
        model = Wav2Vec2Model.from_pretrained(model_folder, dtype=dtype).to(device)
        options = {"padding": True}
    out.mkdir()
    paths = sorted(corpus.glob("*/*.flac"), key=lambda path: path.stat().st_size)
    with ThreadPoolExecutor(4) as threads:
        for first in range(0, len(paths), batch_size):
            batch = paths[first : first + batch_size]
            waves = list(threads.map(lambda path: soundfile.read(path, dtype="float32")[0], batch))
            inputs = extract(waves, sampling_rate=16_000, return_tensors="pt", **options)
            layers = model(**inputs.to(device, dtype), output_hidden_states=True).hidden_states
            for path, wave, states in zip(batch, waves, torch.stack(layers, 1).half(), strict=True):
                frames = frame_count(len(wave), is_whisper)
                threads.submit(np.save, out / path.stem, states[:, :frames].cpu().numpy())
