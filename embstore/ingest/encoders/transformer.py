"""Transformer blocks on packed frames, with the weights of a transformers module."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from embstore.ingest.encoders.kernels import AttentionBias, Kernels, Operation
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
        adapter: Operation | None = None,
    ) -> None:
        projections = (attention.q_proj, attention.k_proj, attention.v_proj)
        weight = torch.cat([each.weight for each in projections])
        bias = torch.cat([_bias_of(each) for each in projections])
        for parameter in (weight, bias):
            parameter[: attention.embed_dim] *= attention.head_dim**-0.5
        expand, contract = feed_forward
        self.attention = attention
        self._adapter = adapter
        self._kernels = kernels
        self._heads = attention.num_heads
        self._project = kernels.linear(weight, bias)
        self._mix = kernels.linear(attention.out_proj.weight, attention.out_proj.bias)
        self._expand = kernels.linear(expand.weight, expand.bias, activation)
        self._contract = kernels.linear(contract.weight, contract.bias)
        unchanged = (nn.Identity(), nn.Identity())
        self._before: Sequence[Operation] = norms if norm_first else unchanged
        self._after: Sequence[Operation] = unchanged if norm_first else norms

    def __call__(
        self, rows: Tensor, packing: Packing, wanted: Packing | None, shared: dict[str, Any]
    ) -> Tensor:
        """With `wanted`, return only the first rows of each sequence. All rows are still heard."""
        normed = self._before[0](rows)
        projected, bias = self._project(normed), self.attention_bias(normed, packing, shared)
        query, key, value = projected.unflatten(1, (3, self._heads, -1)).unbind(1)
        queries = packing
        if wanted is not None:
            rows, query = wanted.unpad(packing.pad(rows)), wanted.unpad(packing.pad(query))
            queries = Packing(wanted.lengths, rows.device)
        attended = self._kernels.attend(query, key, value, queries, packing, bias)
        rows = self._after[0](rows + self._mix(attended.flatten(1)))
        rows = self._after[1](rows + self._contract(self._expand(self._before[1](rows))))
        return rows if self._adapter is None else rows + self._adapter(rows)

    def attention_bias(
        self, rows: Tensor, packing: Packing, shared: dict[str, Any]
    ) -> AttentionBias | None:
        """For families that have one. `shared` lasts for one batch's pass through the blocks."""
        return None


def run_blocks(
    rows: Tensor,
    packing: Packing,
    blocks: Sequence[Block],
    final_norm: Operation,
    last_layer: int,
    wanted: Packing | None = None,
) -> Iterator[tuple[int, Tensor]]:
    """Yield layers 0 to `last_layer`: of every row, or of the `wanted` first rows."""
    shared: dict[str, Any] = {}
    for layer in range(last_layer + 1):
        # Nothing attends to the last block's output, so it alone may skip rows.
        skips = 0 < layer == last_layer
        if layer:
            rows = blocks[layer - 1](rows, packing, wanted if skips else None, shared)
        kept = rows if skips or wanted is None else wanted.unpad(packing.pad(rows))
        yield layer, final_norm(kept) if layer == len(blocks) else kept


def _bias_of(layer: nn.Linear) -> Tensor:
    return layer.weight.new_zeros(layer.out_features) if layer.bias is None else layer.bias
