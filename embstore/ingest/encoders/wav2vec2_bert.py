"""Wav2Vec2-BERT: conformer blocks on pairs of Kaldi-style filterbank frames."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from embstore.compute.transfers import to_device
from embstore.ingest.encoders.checkpoint import Checkpoint
from embstore.ingest.encoders.encoder import Network, Outputs, Pretrained
from embstore.ingest.encoders.kernels import Kernels
from embstore.ingest.encoders.packing import Packing
from embstore.ingest.encoders.shapes import in_fixed_sizes, over_time
from embstore.ingest.encoders.waves import Waves
from embstore.schemas.grid import FrameGrid

# Fixed in transformers' feature extractor.
_WINDOW, _HOP, _FFT = 400, 160, 512
_PREEMPHASIS = 0.97

_FRAMES_AT_ONCE = (4096, 512)
"""A GPU plans each size of transform anew."""


class Wav2Vec2Bert(Pretrained):
    examples = (("facebook/w2v-bert-2.0", 24, 1024),)
    architecture = "Wav2Vec2BertModel"
    attention = "eager"

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        self._stride: int = checkpoint.preprocessing["stride"]
        field = _WINDOW + (self._stride - 1) * _HOP
        self.grid = FrameGrid(hop=self._stride * _HOP, first_centre=field / 2, min_samples=field)
        self.depth = checkpoint.config["num_hidden_layers"]
        self.features = checkpoint.config["hidden_size"]

    def network(self, module: Any, front: Kernels, blocks: Sequence[Kernels]) -> Network:
        """A mask keeps padding out of these blocks, so they are transformers' own."""
        extractor, encoder = self.extractor, module.encoder
        window, filters = (
            torch.from_numpy(each).to(module.device, torch.float64)
            for each in (extractor.window, extractor.mel_filters)
        )
        stack = [_on_kernels(*pair) for pair in zip(encoder.layers, blocks, strict=True)]

        def run(waves: Sequence[Tensor], last_layer: int) -> Outputs:
            packing = Packing([self.grid.count(len(wave)) for wave in waves], module.device)
            spectra = _filterbank(Waves.of(waves), window, filters)
            stacked = spectra[:, : packing.width * self._stride].reshape(
                len(waves), packing.width, -1
            )
            states = module.feature_projection(stacked)[0]
            settings = {}
            if packing.mask is not None:
                settings["attention_mask"] = packing.mask[:, None, None].float().log()
            if encoder.embed_positions is not None:
                settings["relative_position_embeddings"] = encoder.embed_positions(states)
            yield 0, packing.unpad(states)
            for number, block in enumerate(stack[:last_layer], 1):
                states = block(states, **settings)
                yield number, packing.unpad(states)

        return run


class _Linear(nn.Module):
    def __init__(self, layer: nn.Linear, kernels: Kernels) -> None:
        super().__init__()
        self._multiply = kernels.linear(layer.weight, layer.bias)

    def forward(self, inputs: Tensor) -> Tensor:
        return self._multiply(inputs).float()


class _Convolutions(nn.Module):
    """A block's convolution module. It looks only back, so the padding cannot reach a frame."""

    def __init__(self, module: Any, kernels: Kernels) -> None:
        super().__init__()
        self._module, depthwise = module, module.depthwise_conv
        self._expand, self._contract = (
            kernels.linear(each.weight[..., 0], None)
            for each in (module.pointwise_conv1, module.pointwise_conv2)
        )
        self._convolve = over_time(depthwise, Kernels(), depthwise.kernel_size[0] - 1)

    def forward(self, states: Tensor, attention_mask: None) -> Tensor:
        module, (count, width, _) = self._module, states.shape
        rows = nn.functional.glu(self._expand(module.layer_norm(states.flatten(0, 1))).float())
        rows = self._convolve(rows, Packing([width] * count, states.device))
        rows = self._contract(module.activation(module.depthwise_layer_norm(rows)))
        return rows.float().view_as(states)


def _on_kernels(block: Any, kernels: Kernels) -> Any:
    """A copy of the block that shares its weights, and whose products use these kernels."""
    twin = copy.deepcopy(block, {id(parameter): parameter for parameter in block.parameters()})
    for name, layer in list(twin.named_modules()):
        if isinstance(layer, nn.Linear):
            twin.set_submodule(name, _Linear(layer, kernels))
    twin.conv_module = _Convolutions(block.conv_module, kernels)
    return twin


def _filterbank(waves: Waves, window: Tensor, filters: Tensor) -> Tensor:
    """(wave, time, band): log mel energies, with each band standardised over its wave alone."""

    def log_energies(frames: Tensor) -> Tensor:
        frames = frames.double() * 2**15
        frames = frames - frames.mean(1, keepdim=True)
        frames = frames - _PREEMPHASIS * torch.cat([frames[:, :1], frames[:, :-1]], 1)
        power: Tensor = torch.fft.rfft(frames * window, _FFT).abs().square()
        return (power @ filters).clamp(min=torch.finfo(torch.float32).eps).log()

    counts = (waves.lengths - _WINDOW) // _HOP + 1
    levels = in_fixed_sizes(log_energies, _FRAMES_AT_ONCE, waves.windows(counts, _HOP, _WINDOW))
    packing = Packing(counts.tolist(), levels.device)
    sizes = to_device(counts, levels.device)[:, None, None]
    padded = packing.pad(levels)
    centred = packing.pad(packing.unpad(padded - padded.sum(1, keepdim=True) / sizes))
    variance = centred.square().sum(1, keepdim=True) / (sizes - 1)
    return (centred / (variance + 1e-7).sqrt()).float()
