"""Wav2Vec2-BERT: conformer blocks on pairs of Kaldi-style filterbank frames."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from embstore.ingest.audio import Wave
from embstore.ingest.encoders.checkpoint import Checkpoint
from embstore.ingest.encoders.encoder import Network, Outputs, Pretrained
from embstore.ingest.encoders.kernels import Kernels
from embstore.ingest.encoders.packing import Packing
from embstore.ingest.encoders.transformer import bias_of
from embstore.schemas.grid import SAMPLE_RATE, FrameGrid

# Fixed in transformers' feature extractor.
_WINDOW, _HOP, _FFT = 400, 160, 512
_PREEMPHASIS = 0.97


class Wav2Vec2Bert(Pretrained):
    examples = (("facebook/w2v-bert-2.0", 24, 1024),)

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__(checkpoint)
        self._stride: int = checkpoint.preprocessing["stride"]
        field = _WINDOW + (self._stride - 1) * _HOP
        self.grid = FrameGrid(hop=self._stride * _HOP, first_centre=field / 2, min_samples=field)
        self.depth = checkpoint.config["num_hidden_layers"]
        self.features = checkpoint.config["hidden_size"]

    def load(self) -> Any:
        from transformers import Wav2Vec2BertModel

        return self.checkpoint.load(Wav2Vec2BertModel, "eager")

    def reference(self, module: Any, wave: Wave) -> dict[int, Tensor]:
        inputs = self._extractor()(wave, sampling_rate=SAMPLE_RATE, return_tensors="pt")
        return self.plain_layers(module, wave, **inputs)

    def network(self, module: Any, front: Kernels, blocks: Sequence[Kernels]) -> Network:
        """A mask keeps padding out of these blocks, so they are transformers' own."""
        extractor, encoder = self._extractor(), module.encoder
        window, filters = (
            torch.from_numpy(each).to(module.device, torch.float64)
            for each in (extractor.window, extractor.mel_filters)
        )
        stack = [_on_kernels(*pair) for pair in zip(encoder.layers, blocks, strict=True)]

        def run(waves: Sequence[Tensor], last_layer: int) -> Outputs:
            packing = Packing([self.grid.count(len(wave)) for wave in waves], module.device)
            spectra = [
                _filterbank(wave, window, filters)[: frames * self._stride].reshape(frames, -1)
                for wave, frames in zip(waves, packing.lengths, strict=True)
            ]
            states = packing.pad(module.feature_projection(torch.cat(spectra))[0])
            settings = {"conv_attention_mask": packing.mask}
            if packing.mask is not None:
                settings["attention_mask"] = packing.mask[:, None, None].float().log()
            if encoder.embed_positions is not None:
                # A copy, because the module caches by length, which lanes would race for.
                positions = copy.copy(encoder.embed_positions)(states)
                settings["relative_position_embeddings"] = positions
            yield 0, packing.unpad(states)
            for number, block in enumerate(stack[:last_layer], 1):
                states = block(states, **settings)
                yield number, packing.unpad(states)

        return run

    def _extractor(self) -> Any:
        from transformers import SeamlessM4TFeatureExtractor

        return SeamlessM4TFeatureExtractor.from_dict(dict(self.checkpoint.preprocessing))


class _Linear(nn.Module):
    def __init__(self, layer: nn.Linear, kernels: Kernels) -> None:
        super().__init__()
        self._multiply = kernels.linear(layer.weight, bias_of(layer))

    def forward(self, inputs: Tensor) -> Tensor:
        return self._multiply(inputs).float()


def _on_kernels(block: nn.Module, kernels: Kernels) -> nn.Module:
    """A copy of the block that shares its weights, and whose linear layers use these kernels."""
    twin = copy.deepcopy(block, {id(parameter): parameter for parameter in block.parameters()})
    for name, layer in list(twin.named_modules()):
        if isinstance(layer, nn.Linear):
            twin.set_submodule(name, _Linear(layer, kernels))
    return twin


def _filterbank(wave: Tensor, window: Tensor, filters: Tensor) -> Tensor:
    """Log mel energies, with each band standardised over this wave alone."""
    frames = (wave.double() * 2**15).unfold(0, _WINDOW, _HOP)
    frames = frames - frames.mean(1, keepdim=True)
    frames = frames - _PREEMPHASIS * torch.cat([frames[:, :1], frames[:, :-1]], 1)
    power = torch.fft.rfft(frames * window, _FFT).abs().square()
    levels: Tensor = (power @ filters).clamp(min=torch.finfo(torch.float32).eps).log()
    variance, mean = torch.var_mean(levels, 0)
    return ((levels - mean) / (variance + 1e-7).sqrt()).float()
