"""The plain ingest on ONNX Runtime and OpenVINO: float32, all layers, utterances side by side."""

import os
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import soundfile
import torch
from transformers import AutoModel, Wav2Vec2FeatureExtractor, WhisperFeatureExtractor

from benchmarks._plain_ingest import frame_count
from embstore.compute.devices import cores

# Both would report their use to their makers, from the moment they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None

import onnxruntime  # noqa: E402
import openvino  # noqa: E402

onnxruntime.disable_telemetry_events()

_STREAMS = min(cores(), 4)


class _AllLayers(torch.nn.Module):
    def __init__(self, encoder: torch.nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return self.encoder(inputs, output_hidden_states=True).hidden_states


def export(model: Path) -> None:
    """Into both formats, beside the model. This is not timed."""
    module, is_whisper = AutoModel.from_pretrained(model).eval(), "whisper" in model.name
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            _AllLayers(module.encoder if is_whisper else module).eval(),
            (torch.zeros(1, 80, 3000) if is_whisper else torch.zeros(1, 16_000),),
            model.with_suffix(".onnx"),
            input_names=["inputs"],
            dynamic_axes=None if is_whisper else {"inputs": {1: "samples"}},
            dynamo=False,
        )
    graph = openvino.Core().read_model(model.with_suffix(".onnx"))
    openvino.save_model(graph, model.with_suffix(".xml"), compress_to_fp16=False)


def on_onnx_runtime(model: Path, corpus: Path, out: Path) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = cores() - _STREAMS + 1  # Each calling thread works too.
    session = onnxruntime.InferenceSession(model.with_suffix(".onnx"), options)
    _encode(lambda inputs: session.run(None, {"inputs": inputs}), model, corpus, out)


def on_openvino(model: Path, corpus: Path, out: Path) -> None:
    settings = {"INFERENCE_PRECISION_HINT": "f32", "NUM_STREAMS": str(_STREAMS)}
    compiled = openvino.Core().compile_model(model.with_suffix(".xml"), "CPU", settings)

    def run(inputs: np.ndarray) -> tuple[np.ndarray, ...]:
        return compiled.create_infer_request().infer([inputs]).to_tuple()

    _encode(run, model, corpus, out)


def _encode(run: Callable, model: Path, corpus: Path, out: Path) -> None:
    is_whisper = "whisper" in model.name
    kind = WhisperFeatureExtractor if is_whisper else Wav2Vec2FeatureExtractor
    extract = kind.from_pretrained(model)
    torch.set_num_threads(1)
    out.mkdir()

    def save(path: Path) -> None:
        wave = soundfile.read(path, dtype="float32")[0]
        inputs = extract(wave, sampling_rate=16_000, return_tensors="np")
        frames = frame_count(len(wave), is_whisper)
        layers = [each[0, :frames] for each in run(inputs[extract.model_input_names[0]])]
        np.save(out / path.stem, torch.from_numpy(np.stack(layers)).half().numpy())

    longest_first = sorted(corpus.glob("*/*.flac"), key=lambda path: -path.stat().st_size)
    with ThreadPoolExecutor(_STREAMS) as threads:
        list(threads.map(save, longest_first))
