"""The same convolutions in fewer multiplications, for a CPU, which is at its limit in those.

They take (sequence, time, channel), and add no padding.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_Step = Callable[[Tensor], Tensor]

LONG_KERNEL = 64
"""From this many taps, spectra are several times as fast."""


def by_spectra(layer: nn.Conv1d) -> _Step:
    """For a stride of one, by overlap-save: each tile's spectrum times the kernel's."""
    overlap, size = layer.kernel_size[0] - 1, 2 * layer.kernel_size[0]
    kernel = torch.fft.rfft(layer.weight.flip(2), size).unflatten(0, (layer.groups, -1))
    kernel = kernel.permute(3, 0, 2, 1).contiguous()  # (frequency, group, input, output)
    bias = 0 if layer.bias is None else layer.bias

    def convolve(inputs: Tensor) -> Tensor:
        count, step = inputs.shape[1] - overlap, size - overlap
        tiles = F.pad(inputs, (0, 0, 0, -count % step)).unfold(1, size, step).flatten(0, 1)
        spectra = torch.fft.rfft(tiles).unflatten(1, (layer.groups, -1)).permute(3, 1, 0, 2)
        spectra = (spectra.contiguous() @ kernel).permute(2, 0, 1, 3).flatten(2)
        outputs: Tensor = torch.fft.irfft(spectra, size, dim=1)[:, overlap:]
        return outputs.reshape(len(inputs), -1, layer.out_channels)[:, :count] + bias

    return convolve


def by_pairs(layer: nn.Conv1d, linear: Callable[[Tensor, Tensor | None], _Step]) -> _Step:
    """For three taps and a stride of two, after Winograd: five products for two outputs.

    With inputs a to e and taps u, v and w, the outputs are ua + vb + wc and uc + vd + we.
    They share (u + w)c, which leaves u(a - c) + vb and vd + w(e - c).
    """
    u, v, w = layer.weight.unbind(2)
    shared = linear(u + w, layer.bias)
    first, second = (linear(torch.cat(taps, 1), None) for taps in ((u, v), (v, w)))

    def convolve(inputs: Tensor) -> Tensor:
        count = (inputs.shape[1] - 1) // 2
        a, b, c, d, e = (inputs[:, start : 2 * count + 1 : 4] for start in range(5))
        both, pairs = shared(c.contiguous()), count // 2
        outputs = both.new_empty(len(inputs), count, layer.out_channels)
        torch.add(both, first(torch.cat([a[:, : count - pairs] - c, b], 2)), out=outputs[:, ::2])
        if pairs:
            rest = second(torch.cat([d, e - c[:, :pairs]], 2))
            torch.add(both[:, :pairs], rest, out=outputs[:, 1::2])
        return outputs

    return convolve
