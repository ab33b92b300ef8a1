"""What a GPU would be asked to do, traced on the meta device. It needs no GPU."""

import tempfile
from pathlib import Path

import torch

from benchmarks._models import save_model
from embstore.compute.settings import exact_float32
from embstore.ingest.encoders import find_encoder
from embstore.ingest.execute.runner import Runner, half_precision_ladder
from tests.support.tracing import META, conversational_seconds, gpu_batches, padded_share, traced

HOURS, CLIP_SECONDS, CLIPS = 10, 0.125, 2000
TRACED_EVERY = {"wav2vec2-base": 1, "wavlm-large": 11, "w2v-bert": 11, "whisper-small": 11}
"""One batch in this many, since tracing is slow. All count towards the padding."""


def run(device: torch.device) -> None:
    for name in TRACED_EVERY:
        with tempfile.TemporaryDirectory() as temporary, exact_float32():
            _trace(save_model(Path(temporary) / name, weights=False))


def _trace(model: Path) -> None:
    encoder = find_encoder(f"{model}:untrained")
    with META:
        module = encoder.load().to(META)
    half = half_precision_ladder(encoder.depth)[0]
    batches = gpu_batches(encoder, conversational_seconds(HOURS))
    first_block = Runner(encoder, module, [1], half)  # The others have the same shapes.
    trace = traced(first_block, batches[:: TRACED_EVERY[model.name]])
    padded, shapes = padded_share(encoder, batches), len(trace.convolutions)
    plans = trace.attention["cuDNN"]
    print(
        f"A GPU's work for {model.name}, on {HOURS} hours of conversation\n"
        f"  {len(batches)} batches, padded to {padded:.2f} times their rows; {shapes} convolution "
        f"shapes; {plans} attention plans; a tensor of up to {trace.largest_bytes / 1e9:.1f} GB",
        flush=True,
    )
    assert padded <= 1.2 and shapes <= 20 and not plans
    if not encoder.pads:  # Else each clip is 30 s of work.
        whole = Runner(encoder, module, range(encoder.depth + 1), half)
        clips = traced(whole, gpu_batches(encoder, [CLIP_SECONDS] * CLIPS))
        launches = clips.launches / (CLIPS * CLIP_SECONDS)
        print(f"  {launches:.1f} launches for a second of clips of {CLIP_SECONDS} s", flush=True)
        assert launches < 10
