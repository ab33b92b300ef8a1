"""Attentive statistics pooling, with a weight for each position and feature.

The features are frozen and far wider than the attention's bottleneck. So the two steps that touch
them have hand-written gradients and work block by block, and autograd does the narrow part between.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from embstore.compute.onednn import has_onednn, onednn_linear
from embstore.probes.estimators.attentive.batch import VARIANCE_FLOOR, Batch, Block

_LOG2_E = math.log2(math.e)
"""Powers of 2 take a quarter of the time of torch's exponential."""
_NARROWEST_FOR_ONEDNN = 16


class AttentiveStatistics(nn.Module):
    def __init__(self, features: int, channels: int, generator: torch.Generator) -> None:
        super().__init__()
        self.local = uniform((channels, features), 3 * features, generator)
        self.context = uniform((channels, 2 * features), 3 * features, generator)
        self.bias = uniform((channels,), 3 * features, generator)
        self.norm = nn.BatchNorm1d(channels)
        # No bias here: the softmax over positions would cancel it.
        self.scores = uniform((features, channels), channels, generator)

    def forward(self, batch: Batch) -> Tensor:
        """(sequence, 2 × feature): the weighted mean and standard deviation."""
        mean, variance = _weighted_moments(self._bottleneck(batch), self.scores, batch)
        return torch.cat([mean, variance.clamp(VARIANCE_FLOOR).sqrt()], dim=1)

    def attention(self, batch: Batch) -> Tensor:
        """The weight of each real position, averaged over features. A sequence's sum to 1."""
        pieces = zip(batch.blocks, batch.by_position(self._bottleneck(batch)), strict=True)
        logits = (_logits(block, rows, self.scores) for block, rows in pieces)
        weights = torch.cat([each.softmax(dim=1).mean(dim=2).ravel() for each in logits])
        return weights if batch.real is None else weights[batch.real]

    def _bottleneck(self, batch: Batch) -> Tensor:
        # The context is the same at every position of a sequence, so it is projected once.
        context = nn.functional.linear(batch.context, self.context, self.bias)
        hidden = _project(self.local, batch) + batch.at_each_position(context)
        if batch.real is None:
            return self._activate(hidden)
        real = self._activate(hidden.index_select(0, batch.real))
        return torch.zeros_like(hidden).index_copy(0, batch.real, real)

    def _activate(self, hidden: Tensor) -> Tensor:
        # One position has no spread to normalise by, and whatever its score, its weight is 1.
        return torch.tanh(self.norm(hidden.relu()) if len(hidden) > 1 else hidden)


def uniform(shape: tuple[int, ...], fan_in: int, generator: torch.Generator) -> nn.Parameter:
    """torch's usual initial weights, but not from the generator that all threads share."""
    return nn.Parameter((2 * torch.rand(shape, generator=generator) - 1) / fan_in**0.5)


class _Projection(torch.autograd.Function):
    @staticmethod
    def forward(saved: Any, weight: Tensor, batch: Batch) -> Tensor:
        saved.batch = batch
        rows = (block.values.flatten(0, 1).to(weight.dtype) for block in batch.blocks)
        return torch.cat([_product(each, weight) for each in rows])

    @staticmethod
    def backward(saved: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        batch: Batch = saved.batch
        total = gradients[0].new_zeros(gradients[0].shape[1], batch.blocks[0].values.shape[2])
        for block, gradient in zip(batch.blocks, batch.by_position(gradients[0]), strict=True):
            total += _product(gradient.T, block.values.flatten(0, 1).to(total.dtype).T)
        return total, None


class _WeightedMoments(torch.autograd.Function):
    """Weights are computed again on the way back, which is faster than keeping them."""

    @staticmethod
    def forward(saved: Any, hidden: Tensor, scores: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        moments, in_bits = [], scores * _LOG2_E
        for block, rows in zip(batch.blocks, batch.by_position(hidden), strict=True):
            values, logits = block.values.to(hidden.dtype), _logits(block, rows, in_bits)
            peak = logits.amax(dim=1, keepdim=True)
            weights = logits.sub_(peak).exp2_()
            total, work = weights.sum(dim=1, keepdim=True), weights * values
            mean = work.sum(dim=1, keepdim=True).div_(total)
            torch.sub(values, mean, out=work).square_().mul_(weights)
            moments.append(torch.cat([peak, total, mean, work.sum(dim=1, keepdim=True)], dim=1))
        peak, total, mean, spread = torch.cat(moments).unbind(dim=1)
        mean, variance = mean.clone(), spread / total
        saved.batch = batch
        saved.save_for_backward(hidden, scores, peak, total, mean, variance)
        return mean, variance

    @staticmethod
    def backward(saved: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        """A score moves the mean by w·d and the variance by w·(d² − variance), d being x − mean."""
        batch: Batch = saved.batch
        hidden, scores, peak, total, mean, variance = saved.saved_tensors
        of_mean, of_variance = (each / total for each in gradients)
        terms = torch.stack([peak, mean, of_mean, of_variance, -of_variance * variance], dim=1)
        in_bits, transposed = scores * _LOG2_E, scores.T.contiguous()
        of_hidden, of_scores = [], torch.zeros_like(transposed)
        pieces = zip(batch.blocks, batch.by_position(hidden), batch.by_sequence(terms), strict=True)
        for block, rows, own in pieces:
            shift, centre, linear, quadratic, constant = own.split(1, dim=1)
            deviation = block.values.to(hidden.dtype, copy=True).sub_(centre)
            slope = torch.addcmul(linear, quadratic, deviation)
            torch.addcmul(constant, slope, deviation, out=slope)
            del deviation  # So that the weights take its place in the cache.
            gradient = slope.mul_(_logits(block, rows, in_bits).sub_(shift).exp2_()).flatten(0, 1)
            of_hidden.append(_product(gradient, transposed))
            of_scores += _product(rows.T, gradient.T)
        return torch.cat(of_hidden), of_scores.T, None


_project: Callable[[Tensor, Batch], Tensor] = _Projection.apply
_weighted_moments: Callable[[Tensor, Tensor, Batch], tuple[Tensor, Tensor]] = _WeightedMoments.apply


def _logits(block: Block, hidden: Tensor, scores: Tensor) -> Tensor:
    logits = _product(hidden, scores).view_as(block.values)
    return logits if block.padding is None else logits.add_(block.padding)


def _product(left: Tensor, right: Tensor) -> Tensor:
    """left × rightᵀ"""
    wide = min(*left.shape, *right.shape) >= _NARROWEST_FOR_ONEDNN
    if wide and left.is_cpu and left.dtype == torch.float32 and has_onednn():
        return onednn_linear(left, right)
    return left @ right.T
