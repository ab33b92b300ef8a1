"""Transformer blocks on packed frames, with the weights of a transformers module."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from embstore.ingest.encoders.kernels import Kernels, Operation
from embstore.ingest.encoders.packing import Packing


class Block:
    def __init__(
        self,
        kernels: Kernels,
        attention: Any,
        feed_forward: tuple[nn.Linear, nn.Linear],
        norms: tuple[nn.LayerNorm, nn.LayerNorm],
        *,
        activation: str,
        norm_first: bool,
    ) -> None:
        projections = (attention.q_proj, attention.k_proj, attention.v_proj)
        weight = torch.cat([each.weight for each in projections])
        bias = torch.cat([_bias(each) for each in projections])
        for parameter in (weight, bias):
            parameter[: attention.embed_dim] *= attention.head_dim**-0.5
        expand, contract = feed_forward
        self._kernels = kernels
        self._heads = attention.num_heads
        self._project = kernels.linear(weight, bias)
        self._mix = kernels.linear(attention.out_proj.weight, attention.out_proj.bias)
        self._expand = kernels.linear(expand.weight, expand.bias, activation)
        self._contract = kernels.linear(contract.weight, contract.bias)
        unchanged = (nn.Identity(), nn.Identity())
        self._before: Sequence[Operation] = norms if norm_first else unchanged
        self._after: Sequence[Operation] = unchanged if norm_first else norms

    def __call__(self, rows: Tensor, packing: Packing, wanted: Packing | None = None) -> Tensor:
        """With `wanted`, return only the first rows of each sequence. All rows are still heard."""
        projected = self._project(self._before[0](rows))
        query, key, value = projected.unflatten(1, (3, self._heads, -1)).unbind(1)
        queries = packing
        if wanted is not None:
            rows, query = wanted.unpad(packing.pad(rows)), wanted.unpad(packing.pad(query))
            queries = Packing(wanted.lengths, rows.device)
        attended = self._kernels.attend(query, key, value, queries, packing)
        rows = self._after[0](rows + self._mix(attended.flatten(1)))
        return self._after[1](rows + self._contract(self._expand(self._before[1](rows))))


def run_blocks(
    rows: Tensor,
    packing: Packing,
    blocks: Sequence[Block],
    final_norm: Operation,
    last_layer: int,
    wanted: Packing | None = None,
) -> Iterator[Tensor]:
    """Yield layers 0 to `last_layer`: of every row, or of the `wanted` first rows."""
    for layer in range(last_layer + 1):
        # Nothing attends to the last block's output, so it alone may skip rows.
        skips = 0 < layer == last_layer
        if layer:
            rows = blocks[layer - 1](rows, packing, wanted if skips else None)
        kept = rows if skips or wanted is None else wanted.unpad(packing.pad(rows))
        yield final_norm(kept) if layer == len(blocks) else kept


def _bias(layer: nn.Linear) -> Tensor:
    return layer.weight.new_zeros(layer.out_features) if layer.bias is None else layer.bias
