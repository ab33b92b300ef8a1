"""The matrix products of an encoder, in one arithmetic. All that lies between them is float32."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from embstore.compute.onednn import onednn_linear, pack_for_onednn
from embstore.ingest.encoders.fewer_products import LONG_KERNEL, by_pairs, by_spectra
from embstore.ingest.encoders.packing import Packing

Operation = Callable[[Tensor], Tensor]

FUSED_ATTENTION_FRAMES = 160
"""Below this, one fused call on MKL beats a call for each head on oneDNN."""


def activation_in_place(name: str) -> Operation:
    """It may overwrite its input."""
    from transformers.activations import ACT2FN

    own: dict[str, Operation] = {"none": torch.nn.Identity(), "gelu": torch.ops.aten.gelu_}
    return own[name] if name in own else ACT2FN[name]


@dataclass(frozen=True)
class AttentionBias:
    """Adds `gate[row, head] * table[head, position, other position]` to the scores."""

    gate: Tensor
    table: Tensor


@dataclass(frozen=True)
class Kernels:
    """torch's own kernels. Operations take any float type and return `dtype`."""

    dtype: torch.dtype = torch.float32

    def linear(self, weight: Tensor, bias: Tensor | None, activation: str = "none") -> Operation:
        weight, bias = weight.to(self.dtype), None if bias is None else bias.to(self.dtype)
        activate = activation_in_place(activation)
        return lambda rows: activate(F.linear(rows.to(self.dtype), weight, bias))

    def convolution(self, layer: torch.nn.Conv1d, padding: int | None = None) -> Operation:
        """On (sequence, time, channel). In two dimensions, where that layout needs no copy."""
        weight = layer.weight.to(self.dtype)[:, :, None].contiguous(
            memory_format=torch.channels_last
        )
        bias = None if layer.bias is None else layer.bias.to(self.dtype)
        stride, zeros = (
            (1, layer.stride[0]),
            (0, int(layer.padding[0] if padding is None else padding)),
        )

        def convolve(inputs: Tensor) -> Tensor:
            image = inputs.to(self.dtype).contiguous()[:, None].permute(0, 3, 1, 2)
            outputs = F.conv2d(image, weight, bias, stride, zeros, groups=layer.groups)
            return outputs.permute(0, 2, 3, 1)[:, 0]

        return convolve

    def attend(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        queries: Packing,
        keys: Packing,
        bias: AttentionBias | None = None,
    ) -> Tensor:
        """Attention within each sequence, on packed (row, head, feature) with scaled queries."""
        mask = None if keys.mask is None else keys.mask[:, None, None]
        if bias is not None:
            # Contiguous, or the fused kernel may pass the result on to the slow one.
            gate = queries.pad(bias.gate).mT.to(self.dtype).contiguous()
            added = gate[..., None] * bias.table.to(self.dtype)
            mask = added if mask is None else added.masked_fill_(~mask, -torch.inf)
        attended = F.scaled_dot_product_attention(
            queries.pad(query).transpose(1, 2),
            keys.pad(key).transpose(1, 2),
            keys.pad(value).transpose(1, 2),
            attn_mask=mask,
            scale=1.0,
        )
        return queries.unpad(attended.transpose(1, 2))


@dataclass(frozen=True)
class CpuKernels(Kernels):
    """Attention takes one sequence at a time, since on a CPU calls cost less than padding."""

    def convolution(self, layer: torch.nn.Conv1d, padding: int | None = None) -> Operation:
        if (layer.padding[0] if padding is None else padding) == 0:
            if layer.stride[0] == 1 and layer.kernel_size[0] >= LONG_KERNEL:
                return by_spectra(layer)
            if (layer.stride[0], layer.kernel_size[0], layer.groups) == (2, 3, 1):
                return by_pairs(layer, self.linear)
        return super().convolution(layer, padding)

    def attend(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        queries: Packing,
        keys: Packing,
        bias: AttentionBias | None = None,
    ) -> Tensor:
        attended = query.new_empty(query.shape)
        for asking, heard in zip(queries.slices(), keys.slices(), strict=True):
            q, k, v = query[asking], key[heard], value[heard]
            own = bias and AttentionBias(bias.gate[asking], bias.table[:, : len(q), : len(k)])
            self._attend_alone(q, k, v, own, attended[asking])
        return attended

    def _attend_alone(
        self, q: Tensor, k: Tensor, v: Tensor, bias: AttentionBias | None, out: Tensor
    ) -> None:
        alone = Packing([len(q)], q.device), Packing([len(k)], k.device)
        out.copy_(super().attend(q, k, v, *alone, bias))


@dataclass(frozen=True)
class OneDnnKernels(CpuKernels):
    """float32 through oneDNN."""

    def linear(self, weight: Tensor, bias: Tensor | None, activation: str = "none") -> Operation:
        packed = pack_for_onednn(weight)
        fused = "gelu" if activation == "gelu" else "none"
        activate = activation_in_place("none" if activation == fused else activation)
        return lambda rows: activate(onednn_linear(rows, packed, bias, fused))

    def _attend_alone(
        self, q: Tensor, k: Tensor, v: Tensor, bias: AttentionBias | None, out: Tensor
    ) -> None:
        if len(k) < FUSED_ATTENTION_FRAMES:
            super()._attend_alone(q, k, v, bias, out)
            return
        for head in range(q.shape[1]):
            scores = onednn_linear(q[:, head].contiguous(), k[:, head].contiguous())
            if bias is not None:
                scores.addcmul_(bias.gate[:, head, None], bias.table[head])
            torch.softmax(scores, -1, out=scores)
            out[:, head] = onednn_linear(scores, v[:, head].contiguous().T)
