"""wav2vec 2.0, with group norm or stable layer norm."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from embstore.ingest.audio import Wave
from embstore.ingest.encoders.checkpoint import Checkpoint
from embstore.ingest.encoders.convolutions import Convolutions, convolution_grid
from embstore.ingest.encoders.encoder import Encoder, Network, stack_layers
from embstore.ingest.encoders.kernels import Kernels
from embstore.ingest.encoders.packing import Packing
from embstore.ingest.encoders.transformer import Block, run_blocks
from embstore.schemas.errors import InputError
from embstore.schemas.grid import SAMPLE_RATE

_WIDTH_STEP = 32
"""Convolution libraries plan anew for each shape, so padded lengths are rounded up to this."""


class Wav2Vec2(Encoder):
    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        config = checkpoint.config
        if config.get("adapter_attn_dim"):
            raise InputError(
                f"{checkpoint.model.name} has language adapters, which are not supported."
            )
        self.grid = convolution_grid(config["conv_kernel"], config["conv_stride"])
        self.depth = config["num_hidden_layers"]
        self.features = config["hidden_size"]

    def load(self) -> Any:
        from transformers import Wav2Vec2Model

        # That adapter subsamples the encoder's output for a decoder, and is no part of a layer.
        return self.checkpoint.load(Wav2Vec2Model, add_adapter=False)

    def reference(self, module: Any, wave: Wave) -> Tensor:
        inputs = self._extractor()(wave, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        return stack_layers(
            module(inputs.input_values.to(module.device), output_hidden_states=True)
        )

    def network(self, module: Any, front: Kernels, blocks: Sequence[Kernels]) -> Network:
        config, encoder = module.config, module.encoder
        normalises = self._extractor().do_normalize
        convolutions = Convolutions(
            module.feature_extractor.conv_layers, config.feat_extract_activation, self.grid, front
        )
        projection = module.feature_projection
        project = front.linear(projection.projection.weight, projection.projection.bias)
        position = front.convolution(encoder.pos_conv_embed.conv)
        norm_first = config.do_stable_layer_norm
        first_norm = nn.Identity() if norm_first else encoder.layer_norm
        final_norm = encoder.layer_norm if norm_first else nn.Identity()
        stack = [
            Block(
                kernels,
                layer.attention,
                (layer.feed_forward.intermediate_dense, layer.feed_forward.output_dense),
                (layer.layer_norm, layer.final_layer_norm),
                activation=config.hidden_act,
                norm_first=norm_first,
            )
            for layer, kernels in zip(encoder.layers, blocks, strict=True)
        ]

        def run(waves: Sequence[Tensor], last_layer: int) -> Iterator[Tensor]:
            frames = [self.grid.count(len(wave)) for wave in waves]
            rows = convolutions([_standardised(wave) for wave in waves] if normalises else waves)
            rows = project(projection.layer_norm(rows)).float()
            # Zeros after an utterance are what this convolution sees after a lone one too.
            padded = Packing(frames, rows.device, -(-max(frames) // _WIDTH_STEP) * _WIDTH_STEP)
            positions = padded.unpad(position(padded.pad(rows))[:, : padded.width])
            rows = first_norm(rows + encoder.pos_conv_embed.activation(positions))
            return run_blocks(rows, Packing(frames, rows.device), stack, final_norm, last_layer)

        return run

    def _extractor(self) -> Any:
        from transformers import Wav2Vec2FeatureExtractor

        return Wav2Vec2FeatureExtractor.from_dict(dict(self.checkpoint.preprocessing))


def _standardised(wave: Tensor) -> Tensor:
    variance, mean = torch.var_mean(wave, correction=0)
    return (wave - mean) / (variance + 1e-7).sqrt()
