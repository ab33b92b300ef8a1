"""WavLM: wav2vec 2.0 with a gated bias on attention that depends on distance."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from embstore.ingest.encoders.kernels import AttentionBias
from embstore.ingest.encoders.packing import Packing
from embstore.ingest.encoders.transformer import Block
from embstore.ingest.encoders.wav2vec2 import Wav2Vec2


class GatedBlock(Block):
    def attention_bias(
        self, rows: Tensor, packing: Packing, shared: dict[str, Any]
    ) -> AttentionBias:
        attention = self.attention
        if "distances" not in shared:  # The first block alone has the weights for this.
            shared["distances"] = attention.compute_bias(packing.width, packing.width).contiguous()
        by_head = rows.unflatten(1, (attention.num_heads, -1))
        gates = attention.gru_rel_pos_linear(by_head).unflatten(2, (2, -1)).sum(3).sigmoid()
        gate = gates[..., 0] * (gates[..., 1] * attention.gru_rel_pos_const.flatten() - 1) + 2
        return AttentionBias(gate, shared["distances"])


class WavLM(Wav2Vec2):
    examples: Sequence[tuple[str, int, int]] = (
        ("microsoft/wavlm-base-plus", 12, 768),
        ("microsoft/wavlm-large", 24, 1024),
    )
    architecture = "WavLMModel"
    attention = "eager"
    block = GatedBlock
