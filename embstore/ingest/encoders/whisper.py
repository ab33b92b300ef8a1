"""Whisper's encoder. It always hears 30 s: without the padding it computes something else."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from embstore.ingest.encoders.checkpoint import Checkpoint
from embstore.ingest.encoders.encoder import Network, Outputs, Pretrained
from embstore.ingest.encoders.kernels import Kernels
from embstore.ingest.encoders.packing import Packing
from embstore.ingest.encoders.shapes import in_fixed_sizes
from embstore.ingest.encoders.transformer import Block, run_blocks
from embstore.ingest.encoders.waves import Waves
from embstore.schemas.grid import FrameGrid


class Whisper(Pretrained):
    examples = (
        ("openai/whisper-tiny", 4, 384),
        ("openai/whisper-base", 6, 512),
        ("openai/whisper-small", 12, 768),
        ("openai/whisper-medium", 24, 1024),
        ("openai/whisper-large-v3", 32, 1280),
    )
    architecture = "whisper.WhisperEncoder"
    prefix = r"(model\.)?encoder\."
    pads = True

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        config = checkpoint.config
        # Spectra are centred on their hops, and the second convolution takes every other one.
        hop = 2 * checkpoint.preprocessing["hop_length"]
        self.grid = FrameGrid(hop=hop, first_centre=0, min_samples=1)
        self.depth = config["encoder_layers"]
        self.features = config["d_model"]
        self.max_samples = config["max_source_positions"] * hop

    def network(self, module: Any, front: Kernels, blocks: Sequence[Kernels]) -> Network:
        extractor, device = self.extractor, module.device
        window = torch.hann_window(extractor.n_fft, device=device)
        filters = torch.from_numpy(extractor.mel_filters).to(device, torch.float32)
        first, second = front.convolution(module.conv1), front.convolution(module.conv2)
        stack = [
            Block(
                kernels,
                layer.self_attn,
                (layer.fc1, layer.fc2),
                (layer.self_attn_layer_norm, layer.final_layer_norm),
                activation=module.config.activation_function,
                norm_first=True,
            )
            for layer, kernels in zip(module.layers, blocks, strict=True)
        ]

        def embed(padded: Tensor) -> Tensor:
            spectra = _log_mel(padded, window, extractor.hop_length, filters)
            return F.gelu(second(F.gelu(first(spectra))))

        def run(waves: Sequence[Tensor], last_layer: int) -> Outputs:
            padded = Waves.of(waves).windows(np.ones(len(waves), int), 0, self.max_samples)
            rows = in_fixed_sizes(embed, (8, 1), padded) + module.embed_positions.weight
            heard = Packing([rows.shape[1]] * len(waves), device)
            spoken = Packing([self.grid.count(len(wave)) for wave in waves], device, heard.width)
            return run_blocks(
                heard.unpad(rows), heard, stack, module.layer_norm, last_layer, spoken
            )

        return run


def _log_mel(waves: Tensor, window: Tensor, hop: int, filters: Tensor) -> Tensor:
    """(wave, time, band), with a range of 80 dB below each wave's own peak."""
    spectra = torch.stft(waves, len(window), hop, window=window, return_complex=True).mT[:, :-1]
    levels = ((spectra.real.square() + spectra.imag.square()) @ filters).clamp(min=1e-10).log10()
    return (torch.maximum(levels, levels.amax((1, 2), keepdim=True) - 8) + 4) / 4
