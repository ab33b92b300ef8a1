"""The convolutions that turn a wave into frames in the wav2vec2 family."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from embstore.compute.transfers import to_device
from embstore.ingest.encoders.kernels import Kernels, Operation, activation_function
from embstore.schemas.grid import FrameGrid

_TILE_SAMPLES = 5120
# At once. On a CPU, few enough that the first layers' outputs stay in the cache.
_CPU_TILES, _GPU_TILES = 4, 256


def convolution_grid(kernels: Sequence[int], strides: Sequence[int]) -> FrameGrid:
    field, hop = 1, 1
    for kernel, stride in zip(kernels, strides, strict=True):
        field += (kernel - 1) * hop
        hop *= stride
    return FrameGrid(hop=hop, first_centre=field / 2, min_samples=field)


class Convolutions:
    """Runs on tiles of a few frames, all of one shape and each of one wave.

    A frame depends on its own samples alone, except through the group norm after the first
    convolution. That norm is folded into each wave's weights, so no tile needs another, and the
    zeros that fill a wave's last tile reach only frames that are dropped.
    """

    def __init__(self, layers: Any, activation: str, grid: FrameGrid, kernels: Kernels) -> None:
        self._grid = grid
        self._first: nn.Conv1d = layers[0].conv
        norms = [getattr(layer, "layer_norm", None) for layer in layers]
        self._group_norm = norms[0] if isinstance(norms[0], nn.GroupNorm) else None
        self._norms = [norm if isinstance(norm, nn.LayerNorm) else None for norm in norms]
        # The first convolution has weights for each wave, so it is not among these.
        self._steps: list[Operation] = [nn.Identity()]
        self._steps += [kernels.convolution(layer.conv) for layer in layers[1:]]
        self._activate = activation_function(activation)

    def __call__(self, waves: Sequence[Tensor]) -> Tensor:
        """Each wave's frames, end to end."""
        device = waves[0].device
        frames = [self._grid.count(len(wave)) for wave in waves]
        per_tile = min(max(frames), max(1, _TILE_SAMPLES // self._grid.hop))
        tiled = [
            self._tiles(wave, count, per_tile) for wave, count in zip(waves, frames, strict=True)
        ]
        tile_counts = [len(each) for each in tiled]
        owners = to_device(torch.repeat_interleave(torch.tensor(tile_counts)), device)
        weights, biases = self._first_parameters(waves)
        at_once = _CPU_TILES if device.type == "cpu" else _GPU_TILES
        outputs = [
            self._convolve(tiles, weights[owner], biases[owner])
            for tiles, owner in zip(
                torch.cat(tiled).split(at_once), owners.split(at_once), strict=True
            )
        ]
        by_wave = torch.cat(outputs).split(tile_counts)
        return torch.cat(
            [each.flatten(0, 1)[:count] for each, count in zip(by_wave, frames, strict=True)]
        ).float()

    def _tiles(self, wave: Tensor, frames: int, per_tile: int) -> Tensor:
        step = per_tile * self._grid.hop
        size = step - self._grid.hop + self._grid.min_samples
        length = (frames - 1) // per_tile * step + size
        return F.pad(wave, (0, length - len(wave))).unfold(0, size, step)

    def _patches(self, samples: Tensor) -> Tensor:
        return samples.unfold(-1, self._first.kernel_size[0], self._first.stride[0])

    def _first_parameters(self, waves: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """The first convolution for each wave: (wave, tap, channel) and (wave, 1, channel)."""
        weight, norm = self._first.weight[:, 0].T, self._group_norm
        if norm is None:
            bias = (
                weight.new_zeros(weight.shape[1]) if self._first.bias is None else self._first.bias
            )
            return weight.expand(len(waves), -1, -1), bias.expand(len(waves), 1, -1)
        # The convolution is linear, so its outputs' moments follow from those of its inputs.
        means, covariances = [], []
        for wave in waves:
            patches = self._patches(wave).double()
            means.append(patches.mean(0, keepdim=True))
            centred = patches - means[-1]
            covariances.append(centred.T @ centred / len(centred))
        weight = weight.double()
        variance = (torch.stack(covariances) @ weight * weight).sum(1, keepdim=True)
        weights = weight * norm.weight * (variance + norm.eps).rsqrt()
        return weights.float(), (norm.bias - torch.stack(means) @ weights).float()

    def _convolve(self, tiles: Tensor, weights: Tensor, biases: Tensor) -> Tensor:
        outputs = torch.baddbmm(biases, self._patches(tiles).contiguous(), weights)
        for convolve, norm in zip(self._steps, self._norms, strict=True):
            outputs = convolve(outputs)
            outputs = self._activate(outputs if norm is None else norm(outputs.float()))
        return outputs
