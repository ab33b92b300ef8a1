"""The usual probe: a classifier on each layer, and a linear probe beside the joint baseline."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import torch

from embstore.compute.devices import local_device
from embstore.probes.design.folds import Split
from embstore.probes.estimators.baselines.beside import Beside
from embstore.probes.estimators.closed_form import Rows
from embstore.probes.estimators.contract import Floats
from embstore.probes.estimators.gram import Gram
from embstore.probes.fit.baselines import joint_baselines
from embstore.probes.fit.best import best_layer
from embstore.probes.fit.curve import JOINT, Curve
from embstore.probes.fit.fit_queue import FitQueue, Job
from embstore.probes.fit.fits import Fit
from embstore.probes.fit.study_plan import Probe
from embstore.probes.fit.vectors import Vectors


class _Layer(NamedTuple):
    """What the classifier is shown of one layer, by span, in the training and the test window."""

    row: int
    train: Any
    test: Any


class ByLayer:
    def __init__(self, probe: Probe, queue: FitQueue) -> None:
        self._probe, self._queue = probe, queue
        self._joints = list(joint_baselines(probe.design, probe.pair))
        self._splits, self._undefined = probe.design.splits, 0

    def jobs(self, train: Vectors, test: Vectors, device: torch.device) -> Iterator[Job]:
        """Tokens whose vectors have an undefined value are left out."""
        probe, design, pair = self._probe, self._probe.design, self._probe.pair
        splits = self._splits = design.splits_within(train.defined, test.defined)
        undefined = (pair.train.rows & ~train.defined) | (pair.test.rows & ~test.defined)
        self._undefined = int(undefined.sum())
        inner = [design.inner_splits(split) for split in splits]
        evidence = [{name: self._evidence(name, s) for name in self._joints} for s in splits]
        beside = Beside(as_kernel=probe.classifier.SHOWN == "gram")
        shares_moments = probe.classifier.SHOWN == "moments"
        for stack in self._stacks(train, test, device):
            for number, split in enumerate(splits):
                job = Job()
                for layer in stack:
                    seen = layer.train[train.spans[split.train]]
                    unseen = layer.test[test.spans[split.test]]
                    examples = probe.examples(seen, split, inner[number], device)
                    if not shares_moments:
                        job[probe, layer.row, number] = probe.fit(examples, unseen)
                    for joint, (on_train, on_test) in evidence[number].items():
                        both = replace(examples, inputs=(seen, on_train))
                        job[(probe, joint), layer.row, number] = Fit(
                            beside, both, (unseen, on_test)
                        )
                yield job
            if shares_moments:
                yield self._all_splits(stack[0], train, test, device)

    def curve(self) -> Curve:
        probe = self._probe
        place = probe.design, probe.pair, self._splits
        outcomes = self._queue.outcomes((probe, JOINT))
        curve = replace(
            self._queue.curve(probe, *place, **probe.names),
            development_loss=np.array([[each["loss_alone"] for each in row] for row in outcomes]),
            undefined=self._undefined,
        )
        besides = {
            joint: best_layer(
                self._queue.curve((probe, joint), *place, **probe.names),
                joint.replace(JOINT, f"{probe.model} beside all baselines"),
            )
            for joint in self._joints
        }
        best = best_layer(curve, f"{probe.model}, chosen layer") if probe.layers[1:] else None
        return replace(curve, best=best, besides=besides)

    def _stacks(
        self, train: Vectors, test: Vectors, device: torch.device
    ) -> Iterator[list[_Layer]]:
        """A GPU trains all layers of one width at once. A core takes one, which fits its cache."""
        probe, classifier = self._probe, self._probe.classifier
        layers = (self._read(row, train, test, device) for row in range(len(probe.layers)))
        on_gpu = device.type == "cuda" and classifier.ON_GPU and classifier.SHOWN == "vectors"
        if on_gpu and probe.design.experiment.statistic != "frames":
            return (list(own) for _, own in groupby(layers, lambda layer: layer.train.shape))
        return ([layer] for layer in layers)

    def _read(self, row: int, train: Vectors, test: Vectors, device: torch.device) -> _Layer:
        layer = self._probe.layers[row]
        seen = train.values(layer)
        unseen = seen if test is train else test.values(layer)
        if self._probe.classifier.SHOWN != "gram" or self._probe.min_max:
            return _Layer(row, seen, unseen)
        # No split scales the vectors, so all share one Gram matrix.
        both = seen if test is train else np.concatenate([seen, unseen])
        gram = Gram.of(both, str(local_device(device))).slim()
        return _Layer(row, gram, gram[-len(unseen) :])

    def _all_splits(
        self, layer: _Layer, train: Vectors, test: Vectors, device: torch.device
    ) -> Job:
        """A closed form's fits on one layer, which share its moments."""
        probe, by_token, job = self._probe, layer.train[train.spans], Job()
        for number, split in enumerate(self._splits):
            inner = probe.design.shared_inner_splits(split, self._splits)
            rows = Rows(by_token, np.flatnonzero(split.train))
            examples = probe.examples(rows, split, inner, device)
            job[probe, layer.row, number] = probe.fit(examples, layer.test[test.spans[split.test]])
        return job

    def _evidence(self, joint: str, split: Split) -> tuple[Floats, Floats]:
        """What a joint baseline says of the split's training tokens, and of its test tokens."""
        design = self._probe.design
        [outcomes] = self._queue.outcomes((design, self._probe.pair, joint))
        # The baseline's own split has the tokens with undefined vectors too.
        pairs = zip(design.splits, outcomes, strict=True)
        whole, found = next(pair for pair in pairs if (pair[0].test & split.test).any())
        return found["seen"][split.train[whole.train]], found["unseen"][split.test[whole.test]]
