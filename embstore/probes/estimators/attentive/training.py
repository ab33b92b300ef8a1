"""Training, with early stopping, the poolings that take the same sequences.

They go through the same batches together, so that each batch is fetched once. Apart from that
they are independent: none's result depends on which others there are.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from embstore.compute.stopping import stop_if_abandoned
from embstore.compute.transfers import to_device
from embstore.probes.design.folds import Targets
from embstore.probes.estimators.attentive.batch import Batch
from embstore.probes.estimators.attentive.network import Network
from embstore.probes.estimators.attentive.sequences import Excerpt
from embstore.probes.estimators.contract import (
    Advance,
    Estimator,
    Examples,
    LabelScale,
    Model,
    Prediction,
)
from embstore.probes.recipes.learned_pooling import Pooling, Training
from embstore.schemas.errors import InputError


@dataclass(frozen=True)
class PoolingModel(Model):
    pooling: str
    shape: tuple[int, int]
    widths: tuple[int, ...]
    batch_size: int
    weights: dict[str, NDArray[Any]]
    best_epoch: int

    def predict(self, inputs: Excerpt) -> Prediction:
        outputs = _outputs([self._network(inputs)], inputs, self.batch_size)[0].double().cpu()
        if outputs.shape[1] == 1:
            return Prediction(outputs[:, 0].numpy())
        return Prediction(outputs.argmax(dim=1).numpy(), outputs.softmax(dim=1).numpy())

    @torch.no_grad()
    def notes(self, inputs: Excerpt) -> dict[str, NDArray[Any]]:
        """The `attention` runs through all positions of these tokens."""
        network, sequences = self._network(inputs).eval(), inputs.read()
        by_place: dict[int, Tensor] = {}
        for places, batch in sequences.batches(inputs.tokens, self.batch_size):
            lengths = sequences.lengths[inputs.tokens[places]].tolist()
            pieces = network.pool.attention(batch).cpu().split(lengths)
            by_place.update(zip(places.tolist(), pieces, strict=True))
        attention = torch.cat([by_place[place] for place in sorted(by_place)]).numpy()
        return {"attention": attention, "best_epoch": np.array(self.best_epoch)}

    def _network(self, inputs: Excerpt) -> Network:
        network = Network(Pooling.parse(self.pooling), self.shape, self.widths, torch.Generator())
        network.load_state_dict({name: torch.tensor(each) for name, each in self.weights.items()})
        return network.to(inputs.read().device)


@dataclass(frozen=True)
class LearnedPooling(Estimator[Excerpt]):
    pooling: Pooling
    training: Training
    SHOWN = "sequences"
    ON_GPU = True

    def label_scale(self, labels: Targets) -> LabelScale:
        scale = LabelScale.of(labels)
        return scale if self.training.standardise else replace(scale, unit=1)

    @classmethod
    def learn_together(
        cls, lessons: Sequence[tuple[Self, Examples[Excerpt]]], advance: Advance
    ) -> Sequence[Model]:
        """`advance` counts in fits that run to the cap."""
        training, examples = lessons[0][0].training, lessons[0][1]
        assert examples.development
        sequences, tokens = examples.inputs.read(), examples.inputs.tokens
        labels, development_labels = (
            torch.tensor(each, device=sequences.device).to(
                torch.float32 if examples.is_number else torch.int64
            )
            for each in (examples.labels, examples.development[1])
        )
        active = learners = [_Learner(each.pooling, training, examples) for each, _ in lessons]
        random = np.random.default_rng(examples.seed)
        for epoch in range(1, training.max_epochs + 1):
            order = random.permutation(len(tokens))
            for places, batch in sequences.batches(tokens[order], training.batch_size):
                stop_if_abandoned()
                own = labels[to_device(order[places], sequences.device)]
                for learner in active:
                    learner.step(batch, own)
                advance(len(active) * len(places) / (len(order) * training.max_epochs))
            networks = [learner.network for learner in active]
            outputs = _outputs(networks, examples.development[0], training.batch_size)
            for learner, output in zip(active, outputs, strict=True):
                learner.review(epoch, _loss(output, development_labels).item())
            active = [each for each in active if epoch - each.best.best_epoch < training.patience]
            if not active:
                break
        if failed := [each.best.pooling for each in learners if not each.best.weights]:
            raise InputError(
                f"Training {failed[0]} gave no finite loss. "
                "Lower its learning_rate, or set standardise = true."
            )
        return [replace(each.best, converged=each not in active) for each in learners]


class _Learner:
    def __init__(self, pooling: Pooling, training: Training, examples: Examples[Excerpt]) -> None:
        sequences = examples.inputs.read()
        shape = (int(sequences.lengths[examples.inputs.tokens[0]]), sequences.features)
        widths = (*training.hidden, 1 if examples.is_number else int(examples.labels.max()) + 1)
        generator = torch.Generator().manual_seed(examples.seed)
        self.network = Network(pooling, shape, widths, generator).to(sequences.device)
        self.best = PoolingModel(pooling.text, shape, widths, training.batch_size, {}, 0)
        self._least = np.inf
        self._adam = torch.optim.Adam(self.network.parameters(), training.learning_rate, fused=True)

    def step(self, batch: Batch, labels: Tensor) -> None:
        with torch.enable_grad():
            _loss(self.network.train()(batch), labels).backward()
        self._adam.step()
        self._adam.zero_grad()

    def review(self, epoch: int, loss: float) -> None:
        if loss < self._least:
            self._least, state = loss, self.network.state_dict()
            weights = {name: each.cpu().numpy().copy() for name, each in state.items()}
            self.best = replace(self.best, weights=weights, best_epoch=epoch, development_loss=loss)


def _loss(outputs: Tensor, labels: Tensor) -> Tensor:
    if labels.is_floating_point():
        return nn.functional.mse_loss(outputs[:, 0], labels)
    return nn.functional.cross_entropy(outputs, labels)


@torch.no_grad()
def _outputs(networks: list[Network], inputs: Excerpt, batch_size: int) -> Tensor:
    """(network, token, output)"""
    order, outputs = [], []
    for places, batch in inputs.read().batches(inputs.tokens, batch_size):
        order.append(places)
        outputs.append(torch.stack([network.eval()(batch) for network in networks]))
    return torch.cat(outputs, dim=1)[:, np.concatenate(order).argsort().tolist()]
