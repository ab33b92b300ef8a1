"""The convolutions that turn a wave into frames in the wav2vec2 family."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from embstore.compute.transfers import to_device
from embstore.ingest.encoders.kernels import Kernels, Operation, activation_in_place
from embstore.ingest.encoders.packing import Places, numbered
from embstore.ingest.encoders.shapes import in_fixed_sizes, wants_few_shapes
from embstore.ingest.encoders.waves import Waves
from embstore.schemas.grid import FrameGrid

# Samples in a tile, and tiles at once. A CPU's first outputs stay in its cache.
_CPU_TILING, _GPU_TILING = (5120, (4, 2, 1)), (2560, (512, 96))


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
        self._activate = activation_in_place(activation)

    def __call__(self, waves: Waves) -> Tensor:
        """Each wave's frames, end to end."""
        grid, device = self._grid, waves.samples.device
        frames, fixed = grid.counts(waves.lengths), wants_few_shapes(device)
        samples, sizes = _GPU_TILING if fixed else _CPU_TILING
        per_tile = max(1, samples // grid.hop)
        per_tile = per_tile if fixed else min(per_tile, int(frames.max()))
        counts, step = -(-frames // per_tile), per_tile * grid.hop
        tiles = waves.windows(counts, step, step - grid.hop + grid.min_samples)
        weights, biases = self._first_parameters(waves)
        outputs = in_fixed_sizes(
            lambda some, owners: self._convolve(some, weights[owners], biases[owners]),
            sizes,
            tiles,
            to_device(numbered(counts)[0], device),
        )
        kept = Places(per_tile * (counts.cumsum() - counts), frames, device)
        return kept.take(outputs.flatten(0, 1)).float()

    def _patches(self, samples: Tensor) -> Tensor:
        return samples.unfold(-1, self._first.kernel_size[0], self._first.stride[0])

    def _first_parameters(self, waves: Waves) -> tuple[Tensor, Tensor]:
        """The first convolution for each wave: (wave, tap, channel) and (wave, 1, channel)."""
        weight, norm = self._first.weight[:, 0].T, self._group_norm
        if norm is None:
            bias = (
                weight.new_zeros(weight.shape[1]) if self._first.bias is None else self._first.bias
            )
            count = len(waves.lengths)
            return weight.expand(count, -1, -1), bias.expand(count, 1, -1)
        # The convolution is linear, so its outputs' moments follow from those of its inputs.
        means, covariances = waves.moments(self._first.stride[0], self._first.kernel_size[0])
        weight = weight.double()
        variance = (covariances @ weight * weight).sum(1, keepdim=True).clamp(min=0)
        weights = weight * norm.weight * (variance + norm.eps).rsqrt()
        return weights.float(), (norm.bias - means @ weights).float()

    def _convolve(self, tiles: Tensor, weights: Tensor, biases: Tensor) -> Tensor:
        # The bias is one more tap, which saves a pass over the largest tensor.
        outputs = F.pad(self._patches(tiles), (0, 1), value=1) @ torch.cat([weights, biases], 1)
        for convolve, norm in zip(self._steps, self._norms, strict=True):
            outputs = convolve(outputs)
            outputs = self._activate(outputs if norm is None else norm(outputs.float()))
        return outputs
