"""Keeping convolutions to a few shapes, since their libraries plan anew for each."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from embstore.ingest.encoders.kernels import Kernels
from embstore.ingest.encoders.packing import Packing, Places

OverTime = Callable[[Tensor, Packing], Tensor]
"""From packed rows to as many, in float32."""

_WIDTH_STEP = 32
_TILE_ROWS, _TILES_AT_ONCE = 1024, (8, 2)


def wants_few_shapes(device: torch.device) -> bool:
    """On a GPU a plan takes longer than padding does. On a CPU it is the other way round."""
    return device.type != "cpu"


def in_fixed_sizes(
    function: Callable[..., Tensor], sizes: Sequence[int], *inputs: Tensor
) -> Tensor:
    """Apply a row-wise function to runs of these sizes, largest first. Zeros fill the last."""
    outputs, done, total = [], 0, len(inputs[0])
    while done < total:
        size = next((each for each in sizes if each <= total - done), sizes[-1])
        run = [each[done : done + size] for each in inputs]
        if (missing := size - len(run[0])) > 0:
            run = [F.pad(each, (0, 0) * (each.ndim - 1) + (0, missing)) for each in run]
        outputs.append(function(*run))
        done += size
    return torch.cat(outputs)[:total]


def over_time(layer: nn.Conv1d, kernels: Kernels, before: int) -> OverTime:
    """The convolution of each sequence alone, with zeros around it. It looks `before` rows back."""
    convolve, field = kernels.convolution(layer, padding=0), layer.kernel_size[0]
    after = field - 1 - before

    def side_by_side(rows: Tensor, packing: Packing) -> Tensor:
        width = -(-packing.width // _WIDTH_STEP) * _WIDTH_STEP
        padded = Packing(packing.lengths, rows.device, width)
        return padded.unpad(convolve(F.pad(padded.pad(rows), (0, 0, before, after)))).float()

    def on_one_line(rows: Tensor, packing: Packing) -> Tensor:
        """With zeros between the sequences, cut into tiles that overlap."""
        lengths = np.array(packing.lengths)
        room = lengths + max(before, after)
        places = Places(room.cumsum() - room, lengths, rows.device)
        size = -(-int(room.sum()) // _TILE_ROWS) * _TILE_ROWS
        line = F.pad(places.put(rows.to(kernels.dtype), size), (0, 0, before, after))
        tiles = line.unfold(0, _TILE_ROWS + field - 1, _TILE_ROWS).mT
        return places.take(in_fixed_sizes(convolve, _TILES_AT_ONCE, tiles).flatten(0, 1)).float()

    return on_one_line if wants_few_shapes(layer.weight.device) else side_by_side
