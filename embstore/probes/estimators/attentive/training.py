"""Training, with early stopping, the poolings that take the same sequences.

They go through the same batches together, so that each batch is fetched once. Apart from that
they are independent: none's result depends on which others there are.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from embstore.compute.stopping import stop_if_abandoned
from embstore.probes.estimators.attentive.batch import Batch
from embstore.probes.estimators.attentive.network import Network
from embstore.probes.estimators.attentive.sequences import Sequences
from embstore.probes.estimators.fit import Targets
from embstore.probes.fit.curve import spread
from embstore.probes.recipes.poolings import Pooling, Training
from embstore.schemas.errors import InputError
from embstore.schemas.grid import Integers


@dataclass(frozen=True)
class Task:
    """Some poolings on one split with one seed. Tokens are places in the sequences."""

    poolings: tuple[Pooling, ...]
    train: Integers
    train_labels: Targets
    """Classes from 0, every one of them present, or numbers."""
    development: Integers
    development_labels: Targets
    test: Integers
    training: Training
    seed: int
    keep_attention: bool = True


@dataclass(frozen=True)
class Trained:
    """Each array but the last has a row for each pooling."""

    predicted: NDArray[np.float64]
    """(pooling, test token)"""
    spread: NDArray[np.float64]
    """Of its predictions for the test and development tokens."""
    development_loss: NDArray[np.float64]
    """Mean squared error in the label's unit, or cross-entropy."""
    best_epoch: Integers
    converged: NDArray[np.bool_]
    attention: NDArray[np.float32]
    """Of the pooling with the lowest development loss, through all test tokens' positions."""


def train(
    task: Task, sequences: Sequences, advance: Callable[[float], None] = lambda fits: None
) -> Trained:
    """After each batch, `advance` is told what share of a fit that runs to the cap it was."""
    training, objective = task.training, _Objective(task, sequences.device)
    learners = [_Learner(pooling, task, sequences, objective) for pooling in task.poolings]
    random = np.random.default_rng(task.seed)
    active = learners
    for epoch in range(1, training.max_epochs + 1):
        order = random.permutation(len(task.train))
        targets = objective.targets(task.train_labels[order])
        for places, batch in sequences.batches(task.train[order], training.batch_size):
            stop_if_abandoned()
            for learner in active:
                learner.step(batch, targets[places.tolist()])
            advance(len(active) * len(places) / (len(order) * training.max_epochs))
        networks = [learner.network for learner in active]
        outputs = _outputs(networks, sequences, task.development, training.batch_size)
        for learner, output in zip(active, outputs, strict=True):
            learner.review(epoch, objective.reported_loss(output, task.development_labels))
        active = [each for each in active if epoch - each.best_epoch < training.patience]
        if not active:
            break
    best = [learner.best_network() for learner in learners]
    tested, developed = (
        np.stack(
            [*map(objective.predictions, _outputs(best, sequences, rows, training.batch_size))]
        )
        for rows in (task.test, task.development)
    )
    losses = np.array([learner.best_loss for learner in learners])
    attended = task.test if task.keep_attention else task.test[:0]
    return Trained(
        predicted=tested,
        spread=spread(np.hstack([tested, developed]), float(task.train_labels.mean())),
        development_loss=losses,
        best_epoch=np.array([learner.best_epoch for learner in learners]),
        converged=np.array([learner not in active for learner in learners]),
        attention=_attention(best[losses.argmin()], sequences, attended, training.batch_size),
    )


class _Objective:
    """Squared error for numbers, and cross-entropy for classes."""

    def __init__(self, task: Task, device: torch.device) -> None:
        labels, self._device = task.train_labels, device
        self._numeric = labels.dtype.kind == "f"
        self.outputs = 1 if self._numeric else int(labels.max()) + 1
        numbers = labels.astype(np.float64)
        self._centre = float(numbers.mean())
        self._scale = (float(numbers.std()) or 1) if task.training.standardise else 1

    def targets(self, labels: Targets) -> Tensor:
        if not self._numeric:
            return torch.tensor(labels, device=self._device)
        return torch.tensor((labels - self._centre) / self._scale).float().to(self._device)

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        if self._numeric:
            return nn.functional.mse_loss(outputs[:, 0], targets)
        return nn.functional.cross_entropy(outputs, targets)

    def reported_loss(self, outputs: Tensor, labels: Targets) -> float:
        loss = self.loss(outputs, self.targets(labels)).item()
        return loss * self._scale**2 if self._numeric else loss

    def predictions(self, outputs: Tensor) -> NDArray[np.float64]:
        if self._numeric:
            return (self._centre + self._scale * outputs[:, 0].double()).cpu().numpy()
        return outputs.argmax(dim=1).cpu().double().numpy()


class _Learner:
    def __init__(
        self, pooling: Pooling, task: Task, sequences: Sequences, objective: _Objective
    ) -> None:
        shape = (int(sequences.lengths[0]), sequences.features)
        widths = (*task.training.hidden, objective.outputs)
        generator = torch.Generator().manual_seed(task.seed)
        self.network = Network(pooling, shape, widths, generator).to(sequences.device)
        self.best_loss, self.best_epoch = np.inf, 0
        self._best_weights: dict[str, Tensor] = {}
        self._pooling, self._objective = pooling, objective
        parameters, rate = self.network.parameters(), task.training.learning_rate
        self._adam = torch.optim.Adam(parameters, rate, fused=True)

    def step(self, batch: Batch, targets: Tensor) -> None:
        with torch.enable_grad():
            self._objective.loss(self.network.train()(batch), targets).backward()
        self._adam.step()
        self._adam.zero_grad()

    def review(self, epoch: int, loss: float) -> None:
        if loss < self.best_loss:
            self.best_loss, self.best_epoch = loss, epoch
            self._best_weights = deepcopy(self.network.state_dict())

    def best_network(self) -> Network:
        if not self._best_weights:
            raise InputError(
                f"Training {self._pooling.text} gave no finite loss. "
                "Lower its learning_rate, or set standardise = true."
            )
        self.network.load_state_dict(self._best_weights)
        return self.network


@torch.no_grad()
def _outputs(
    networks: list[Network], sequences: Sequences, tokens: Integers, batch_size: int
) -> Tensor:
    """(network, token, output)"""
    order, outputs = [], []
    for places, batch in sequences.batches(tokens, batch_size):
        order.append(places)
        outputs.append(torch.stack([network.eval()(batch) for network in networks]))
    return torch.cat(outputs, dim=1)[:, np.concatenate(order).argsort().tolist()]


@torch.no_grad()
def _attention(
    network: Network, sequences: Sequences, tokens: Integers, batch_size: int
) -> NDArray[np.float32]:
    by_place: dict[int, Tensor] = {}
    for places, batch in sequences.batches(tokens, batch_size):
        weights = network.eval().pool.attention(batch).cpu()
        pieces = weights.split(sequences.lengths[tokens[places]].tolist())
        by_place.update(zip(places.tolist(), pieces, strict=True))
    return torch.cat([torch.empty(0), *(by_place[place] for place in sorted(by_place))]).numpy()
