"""scikit-learn's `MLPClassifier(hidden_layer_sizes=(200,), max_iter=1000)`, step for step.

With one seed, every layer of a fold draws the same weights and the same batches, so a stack of
them trains as one. A member leaves the stack in the epoch in which scikit-learn would stop it.
Labels that are floats make it `MLPRegressor`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from embstore.compute.onednn import has_onednn, onednn_linear
from embstore.compute.stopping import stop_if_abandoned
from embstore.probes.estimators.contract import (
    Advance,
    Estimator,
    Examples,
    Matrix,
    Model,
    Prediction,
)

HIDDEN_UNITS = 200
MAX_EPOCHS = 1000
BATCH_SIZE = 200
ALPHA = 1e-4
LEARNING_RATE = 1e-3
BETAS = (0.9, 0.999)
EPSILON = 1e-8
TOLERANCE = 1e-4
PATIENCE = 10


@dataclass(frozen=True)
class Perceptron(Model):
    parameters: list[Matrix]
    """Hidden and output weights as (out, in), then their biases as (1, out)."""
    epochs: int
    regression: bool

    def predict(self, inputs: Matrix) -> Prediction:
        stack = [torch.tensor(each)[None] for each in self.parameters]
        logits = _forward(stack, torch.tensor(inputs).to(stack[0])[None])[1][0].double()
        if self.regression:
            return Prediction(logits[:, 0].numpy())
        if logits.shape[1] == 1:
            logits = torch.nn.functional.pad(logits, (1, 0))
        return Prediction(logits.argmax(1).numpy(), logits.softmax(1).numpy())


@dataclass(frozen=True)
class MLP(Estimator[Matrix]):
    NAME = "MLP"
    ON_GPU = True
    DESCRIPTION = (
        "a multi-layer perceptron with 200 rectified hidden units, trained on unscaled vectors as "
        "scikit-learn trains it by default, for at most 1,000 epochs"
    )

    @classmethod
    def learn_together(
        cls, lessons: Sequence[tuple[Self, Examples[Matrix]]], advance: Advance
    ) -> Sequence[Model]:
        first = lessons[0][1]
        inputs = torch.stack([torch.as_tensor(e.inputs, device=e.device) for _, e in lessons])
        return train(inputs, torch.tensor(first.labels, device=first.device), first.seed)


def train(
    inputs: Tensor, labels: Tensor, seed: int, max_epochs: int = MAX_EPOCHS
) -> list[Perceptron]:
    """Fit a network to each member of (member, token, feature), in that tensor's precision."""
    members, tokens, _ = inputs.shape
    regression = labels.is_floating_point()
    targets = (labels[:, None] if regression else torch.nn.functional.one_hot(labels)).to(inputs)
    targets = targets[:, 1:] if targets.shape[1] == 2 else targets
    random = np.random.RandomState(seed)
    adam = _Adam(_initial_parameters(inputs, targets.shape[1], random))
    trained = [torch.empty_like(each) for each in adam.parameters]
    epochs = np.zeros(members, int)
    active, best, stalls = np.arange(members), np.full(members, np.inf), np.zeros(members, int)
    order = np.arange(tokens)

    while len(active):
        order = order[random.permutation(tokens)]
        rows = torch.as_tensor(order, device=inputs.device)
        loss = _epoch(adam, inputs, targets, rows, regression)
        epochs[active] += 1
        stalls = np.where(loss > best - TOLERANCE, stalls + 1, 0)
        best = np.minimum(best, loss)
        done = (stalls > PATIENCE) | (epochs[active] == max_epochs)
        if done.any():
            for final, current in zip(trained, adam.parameters, strict=True):
                final[active[done]] = current[done]
            adam.keep(np.flatnonzero(~done).tolist())
            inputs, active, best, stalls = inputs[~done], active[~done], best[~done], stalls[~done]
    return [
        Perceptron(list(own), count, regression, converged=count < MAX_EPOCHS)
        for count, *own in zip(epochs.tolist(), *(e.cpu().numpy() for e in trained), strict=True)
    ]


class _Adam:
    def __init__(self, parameters: list[Tensor]) -> None:
        self.parameters = parameters
        self._means = [torch.zeros_like(each) for each in parameters]
        self._squares = [torch.zeros_like(each) for each in parameters]
        self._steps = 0
        self._step_tensor = torch.zeros((), device=parameters[0].device)

    def step(self, gradients: list[Tensor], weight_decay: float) -> None:
        self._steps += 1
        self._step_tensor.fill_(self._steps)
        # torch adds epsilon after the bias correction, and scikit-learn before it.
        epsilon = EPSILON / (1 - BETAS[1] ** self._steps) ** 0.5
        for group, decay in ((slice(0, 2), weight_decay), (slice(2, 4), 0.0)):
            # torch.optim's own wrapper around this takes as long as the step.
            torch._fused_adam_(
                self.parameters[group],
                gradients[group],
                self._means[group],
                self._squares[group],
                [],
                [self._step_tensor] * 2,
                lr=LEARNING_RATE,
                beta1=BETAS[0],
                beta2=BETAS[1],
                weight_decay=decay,
                eps=epsilon,
                amsgrad=False,
                maximize=False,
            )

    def keep(self, members: list[int]) -> None:
        for tensors in (self.parameters, self._means, self._squares):
            tensors[:] = [each[members] for each in tensors]


def _initial_parameters(
    inputs: Tensor, outputs: int, random: np.random.RandomState
) -> list[Tensor]:
    weights, biases = [], []
    for fan_in, fan_out in ((inputs.shape[2], HIDDEN_UNITS), (HIDDEN_UNITS, outputs)):
        bound = (6 / (fan_in + fan_out)) ** 0.5
        weights.append(random.uniform(-bound, bound, (fan_in, fan_out)).T.copy())
        biases.append(random.uniform(-bound, bound, (1, fan_out)))
    return [
        torch.from_numpy(each).to(inputs).repeat(len(inputs), 1, 1) for each in weights + biases
    ]


def _epoch(
    adam: _Adam, inputs: Tensor, targets: Tensor, order: Tensor, regression: bool
) -> np.ndarray:
    """One pass over the tokens. Returns each member's mean loss, penalty included."""
    targets = targets[order]
    outputs, squares = [], []
    for rows, truth in zip(order.split(BATCH_SIZE), targets.split(BATCH_SIZE), strict=True):
        stop_if_abandoned()
        batch = inputs.index_select(1, rows)
        hidden, logits = _forward(adam.parameters, batch)
        outputs.append(logits if regression else _chances(logits))
        squares += [_sum_of_squares(weight) for weight in adam.parameters[:2]]
        error = (outputs[-1] - truth).div_(len(rows))
        hidden_error = torch.ops.aten.threshold_backward(error.bmm(adam.parameters[1]), hidden, 0)
        gradients = [
            _linear(hidden_error.mT, batch.mT),
            error.mT.bmm(hidden),
            hidden_error.sum(1, keepdim=True),
            error.sum(1, keepdim=True),
        ]
        adam.step(gradients, ALPHA / len(rows))

    output = torch.cat(outputs, 1)
    misfit = 0.5 * (output - targets).square() if regression else -_log_likelihood(output, targets)
    loss = 0.5 * ALPHA * torch.stack(squares).sum(0) + misfit.sum((1, 2))
    return (loss / len(order)).cpu().numpy()


def _chances(logits: Tensor) -> Tensor:
    return logits.sigmoid_() if logits.shape[-1] == 1 else logits.softmax(-1)


def _log_likelihood(chances: Tensor, targets: Tensor) -> Tensor:
    tiny = torch.finfo(chances.dtype).eps
    chances = chances.clamp(tiny, 1 - tiny)
    likelihood = targets * chances.log()
    if chances.shape[-1] == 1:
        likelihood += (1 - targets) * (1 - chances).log()
    return likelihood


def _forward(parameters: list[Tensor], inputs: Tensor) -> tuple[Tensor, Tensor]:
    hidden_weight, output_weight, hidden_bias, output_bias = parameters
    hidden = _linear(inputs, hidden_weight).add_(hidden_bias).relu_()
    return hidden, torch.baddbmm(output_bias, hidden, output_weight.mT)


def _linear(inputs: Tensor, weight: Tensor) -> Tensor:
    # Never chosen by timing: the libraries round differently, and a seed must give one result.
    if len(inputs) == 1 and inputs.is_cpu and inputs.dtype == torch.float32 and has_onednn():
        return onednn_linear(inputs, weight[0])
    return inputs.bmm(weight.mT)


def _sum_of_squares(weight: Tensor) -> Tensor:
    flat = weight.flatten(1)
    return flat[0].dot(flat[0])[None] if len(flat) == 1 else torch.linalg.vecdot(flat, flat)
