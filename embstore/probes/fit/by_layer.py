"""The fits of a classifier on each layer, and of the linear probes that go with them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from embstore.compute.devices import local_device
from embstore.probes.design.folds import Split
from embstore.probes.estimators.baselines.beside import Beside
from embstore.probes.estimators.closed_form import Rows
from embstore.probes.estimators.contract import Examples, Floats, Matrix
from embstore.probes.estimators.gram import Gram
from embstore.probes.fit.baselines import JOINT, joint_baselines
from embstore.probes.fit.best import best_layer
from embstore.probes.fit.curve import Curve
from embstore.probes.fit.fit_queue import FitQueue, Job
from embstore.probes.fit.fits import Fit
from embstore.probes.fit.study_plan import Probe
from embstore.probes.fit.vectors import Vectors, VectorSource
from embstore.schemas.layers import Layer


@dataclass
class ByLayer:
    probe: Probe
    queue: FitQueue
    seed: int
    splits: list[Split]
    """The design's, less any tokens whose vectors are undefined."""
    undefined: int = 0

    def jobs(self, source: VectorSource, device: torch.device) -> Iterator[Job]:
        probe, pair = self.probe, self.probe.pair
        vectors = {windowed: source.take(probe, windowed) for windowed in pair.windows}
        train, test = vectors[pair.train], vectors[pair.test]
        self.splits = probe.design.splits_within(train.defined, test.defined)
        undefined = (pair.train.rows & ~train.defined) | (pair.test.rows & ~test.defined)
        self.undefined = int(undefined.sum())
        # A GPU takes all layers of a fold at once. A core takes one, which fits its cache.
        together = device.type == "cuda" and probe.design.experiment.statistic != "frames"
        stacks = [[layer] for layer in probe.layers]
        if together and probe.classifier.ON_GPU and probe.classifier.SHOWN == "vectors":
            stacks = train.features.layer_groups()
        for layers in stacks:
            shown = [self._shown(layer, train, test, str(local_device(device))) for layer in layers]
            jobs: Iterable[Job] = (
                self._job(number, dict(zip(layers, inputs, strict=True)), str(device))
                for number, inputs in enumerate(zip(*shown, strict=True))
            )
            if probe.classifier.SHOWN == "moments":
                jobs = self._sharing(jobs, train.features.values(layers[0])[train.spans])
            yield from jobs

    def jobs_on(self, vectors: Matrix) -> Iterator[Job]:
        """For a probe with one layer, whose vectors are at hand."""
        for number, split in enumerate(self.splits):
            inputs = vectors[split.train], vectors[split.test]
            yield self._job(number, {self.probe.layers[0]: inputs}, "cpu")

    def curve(self) -> Curve:
        probe = self.probe
        place = probe.design, probe.pair, self.splits
        named: Any = {"model": probe.model, "encoder": probe.encoder, "layers": probe.layers}
        outcomes = self.queue.outcomes((probe, JOINT))
        losses = np.array([[each["loss_alone"] for each in row] for row in outcomes])
        alone = self.queue.curve((probe, "alone"), *place, **named)
        alone = replace(alone, development_loss=losses, undefined=self.undefined)
        besides = {
            joint: best_layer(
                self.queue.curve((probe, joint), *place, **named),
                joint.replace(JOINT, f"{probe.model} beside all baselines"),
            )
            for joint in joint_baselines(probe.design, probe.pair)
        }
        best = best_layer(alone, f"{probe.model}, chosen layer") if len(losses) > 1 else None
        return replace(alone, best=best, besides=besides)

    def _sharing(self, jobs: Iterable[Job], vectors: Matrix) -> Iterator[Job]:
        """With the classifier's fits on one layer in a job of their own, to share its moments."""
        shared = Job()
        for job, split in zip(jobs, self.splits, strict=True):
            key = next(key for key in job if key[0] == (self.probe, "alone"))
            fit, rows = job.pop(key), Rows(vectors, np.flatnonzero(split.train))
            inner = self.probe.design.shared_inner_splits(split, self.splits)
            shared[key] = replace(fit, examples=replace(fit.examples, inputs=rows, inner=inner))
            yield job
        yield shared

    def _shown(
        self, layer: Layer, train: Vectors, test: Vectors, device: str
    ) -> Iterator[tuple[Matrix, Matrix] | tuple[Gram, Gram]]:
        """Each split's training and test inputs. Unscaled, they share one Gram matrix."""
        seen = train.features.values(layer)
        unseen = seen if test is train else test.features.values(layer)
        rows = [(train.spans[split.train], test.spans[split.test]) for split in self.splits]
        if self.probe.classifier.SHOWN != "gram" or self.probe.min_max:
            return ((seen[first], unseen[second]) for first, second in rows)
        gram = Gram.of(seen if test is train else np.concatenate([seen, unseen]), device).slim()
        offset = len(gram) - len(unseen)
        return ((gram.take(first), gram.take(offset + second)) for first, second in rows)

    def _job(self, number: int, inputs: dict[Layer, tuple[Any, Any]], device: str) -> Job:
        probe, design, split = self.probe, self.probe.design, self.splits[number]
        known = design.targets[split.train], design.units[split.train], design.inner_splits(split)
        beside, job = Beside(as_kernel=probe.classifier.SHOWN == "gram"), Job()
        evidence = {
            name: self._evidence(name, split) for name in joint_baselines(design, probe.pair)
        }
        for layer, (train, test) in inputs.items():
            examples = Examples(train, *known, min_max=probe.min_max, seed=self.seed, device=device)
            row = probe.layers.index(layer)
            job[(probe, "alone"), row, number] = Fit(
                probe.classifier, examples, test, not probe.poolings
            )
            for joint, (seen, unseen) in evidence.items():
                both = replace(examples, inputs=(train, seen))
                job[(probe, joint), row, number] = Fit(beside, both, (test, unseen))
        return job

    def _evidence(self, joint: str, split: Split) -> tuple[Floats, Floats]:
        """What a joint baseline says of the split's training tokens, and of its test tokens."""
        design = self.probe.design
        [outcomes] = self.queue.outcomes((design, self.probe.pair, joint))
        # The baseline's own split has the tokens with undefined vectors too.
        pairs = zip(design.splits, outcomes, strict=True)
        whole, found = next(pair for pair in pairs if (pair[0].test & split.test).any())
        return found["seen"][split.train[whole.train]], found["unseen"][split.test[whole.test]]
