"""A pooling and the feed-forward head that predicts from it."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from embstore.probes.estimators.attentive.attention import AttentiveStatistics, uniform
from embstore.probes.estimators.attentive.batch import Batch
from embstore.probes.recipes.learned_pooling import Pooling


class PlainMean(nn.Module):
    def forward(self, batch: Batch) -> Tensor:
        return batch.context.chunk(2, dim=1)[0]

    def attention(self, batch: Batch) -> Tensor:
        """Its sequences are averaged already, and have one position."""
        return batch.context.new_ones(len(batch.context))


class WeightedSum(nn.Module):
    """One learned weight for each layer, the same for every token and feature."""

    def __init__(self, layers: int) -> None:
        super().__init__()
        self.scores = nn.Parameter(torch.zeros(layers))

    def forward(self, batch: Batch) -> Tensor:
        layers = torch.cat([block.values[:, : len(self.scores)] for block in batch.blocks])
        return (layers * self.scores.softmax(dim=0)[:, None]).sum(dim=1)

    def attention(self, batch: Batch) -> Tensor:
        return self.scores.softmax(dim=0).repeat(len(batch.context))


class Network(nn.Module):
    def __init__(
        self,
        pooling: Pooling,
        shape: tuple[int, int],
        widths: Sequence[int],
        generator: torch.Generator,
    ) -> None:
        """`shape` is that of a sequence, and `widths` those of the hidden and output layers."""
        super().__init__()
        positions, features = shape
        self.pool: AttentiveStatistics | WeightedSum | PlainMean
        if pooling.channels is not None:
            self.pool = AttentiveStatistics(features, pooling.channels, generator)
            features *= 2
        else:
            self.pool = WeightedSum(positions) if pooling.name == "weighted" else PlainMean()
        sizes = list(pairwise([features, *widths]))
        self.weights = nn.ParameterList(uniform((out, fan), fan, generator) for fan, out in sizes)
        self.biases = nn.ParameterList(uniform((out,), fan, generator) for fan, out in sizes)

    def forward(self, batch: Batch) -> Tensor:
        values: Tensor = self.pool(batch)
        for depth, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = nn.functional.linear(values.relu() if depth else values, weight, bias)
        return values
