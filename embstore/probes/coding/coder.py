"""The model: ridge regression on weighted blocks of features, with calibrated probabilities."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, sparse, special

from embstore.compute.stopping import stop_if_abandoned
from embstore.probes.design.folds import Targets, inner_splits
from embstore.probes.estimators.contract import (
    Estimator,
    Examples,
    Floats,
    LabelScale,
    Matrix,
    Model,
    Prediction,
)
from embstore.probes.estimators.linear import Linear
from embstore.schemas.grid import Integers

PENALTIES = (30.0, 10.0, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01)
"""A token's product with itself is 1 on average."""
INNER_FOLDS = 10

_SHARPNESS = 4
"""A block's weight is this power of its alignment with the labels."""
_LEAST_WEIGHT = 0.1
"""Of the best block's. Lighter ones are dropped, and need not be read."""
_TOKENS_FOR_NORMS = 48
_INTERCEPT = 100.0
"""Added to every product, which leaves the intercept all but unpenalised."""


@dataclass(frozen=True)
class Blend(Model):
    """A fitted regression. A block is one layer's mean over one stretch of a token."""

    linear: Linear
    blocks: Floats
    """Each block's weight. They sum to 1."""
    centre: Matrix
    factors: Matrix
    """(block, feature), as is `centre`: what brings a vector to the space of the regression."""
    penalty: float

    def predict(self, inputs: Matrix) -> Prediction:
        return self.linear.predict(inputs)

    def placed(self, vectors: Matrix) -> Matrix:
        """The vectors as the regression sees them: centred, scaled, and without unused blocks."""
        return _placed(vectors.reshape(len(vectors), *self.centre.shape), self.centre, self.factors)

    def covariance(self, vectors: Matrix, learnt: Matrix) -> Floats:
        """What is still unknown about these tokens, taking the regression as a Gaussian process.

        It is in units of a code's noise.
        """
        new, seen = self.placed(vectors), self.placed(learnt)
        across, noisy = seen @ new.T, seen @ seen.T + self.penalty * np.eye(len(seen))
        return np.asarray((new @ new.T - across.T @ np.linalg.solve(noisy, across)) / self.penalty)


@dataclass(frozen=True)
class Coder(Estimator[Matrix]):
    features: int
    """How many a block has."""
    classes: int = 0
    """How many there are, if the examples may lack one."""

    NAME = "coder"
    DESCRIPTION = (
        "ridge regression on standardised features. Each layer and stretch was weighted by how "
        "well it likened tokens of different speakers that have the same code. The penalty was "
        "chosen, and probabilities were calibrated, on held-out training speakers"
    )

    def label_scale(self, labels: Targets) -> LabelScale:
        """No scaling, so that the saved weights alone give a number."""
        return LabelScale()

    def learn(self, examples: Examples[Matrix]) -> Blend:
        labels, units = examples.labels, examples.units
        classes = 0 if examples.is_number else max(self.classes, int(labels.max()) + 1, 2)
        targets = np.eye(classes)[labels.astype(np.int64)] if classes else labels[:, None]
        mean = targets.mean(axis=0)
        wanted = np.asarray(targets - mean, np.float64)
        vectors = examples.inputs.reshape(len(labels), -1, self.features)
        centre, factors, blocks = _weighed(vectors, wanted, units)
        train = _placed(vectors, centre, factors)
        values, basis = np.linalg.eigh((train @ train.T).astype(np.float64) + _INTERCEPT)
        inner = [np.flatnonzero(each.test) for each in inner_splits(units, labels, INNER_FOLDS)]
        folds, rows, turned = [basis[each] for each in inner], np.hstack(inner), basis.T @ wanted

        def held_out_errors(penalty: float) -> Floats:
            """What refitting without each inner fold would give, in closed form."""
            stop_if_abandoned()
            scaled = [fold / (values + penalty) for fold in folds]
            pairs = zip(scaled, folds, strict=True)
            return np.vstack([np.linalg.solve(own @ fold.T, own @ turned) for own, fold in pairs])

        errors = {penalty: held_out_errors(penalty) for penalty in PENALTIES}
        penalty = min(errors, key=lambda each: np.square(errors[each]).sum())
        dual = basis @ (turned / (values + penalty)[:, None])
        slope, shift = 1.0, mean
        if classes:
            slope, shift = _calibration(wanted[rows] - errors[penalty], labels[rows])
        weights = np.zeros((*centre.shape, len(mean)), np.float32)
        kept = factors.any(axis=1)
        weights[kept] = ((slope * dual.T).astype("f") @ train).T.reshape(-1, *weights.shape[1:])
        flat = (weights * factors[..., None]).reshape(-1, len(mean))
        bias = shift + slope * _INTERCEPT * dual.sum(axis=0) - centre.ravel().astype("d") @ flat
        return Blend(Linear(flat.astype("d"), bias), blocks, centre, factors, penalty)


def _weighed(vectors: Matrix, wanted: Floats, units: Integers) -> tuple[Matrix, Matrix, Floats]:
    """Each block's mean, its features' scales and its weight.

    A block weighs more the more alike it makes tokens of different units that have the same code.
    """
    tokens, count, features = vectors.shape
    own = np.unique(units, return_inverse=True)[1]
    own = own if own.any() else np.arange(tokens)
    # For each class, what sums each unit's tokens, weighted by how far they are of that class.
    summing = [sparse.csr_array((each, (own, np.arange(tokens))), dtype="f") for each in wanted.T]
    some = slice(None, None, max(1, tokens // _TOKENS_FOR_NORMS))
    apart = own[some, None] != own[some]
    centre, scales = np.empty((2, count, features), np.float32)
    alignments = np.zeros(count)
    for number in range(count):  # One at a time, which stays in the cache.
        centre[number] = vectors[:, number].mean(axis=0)
        block = vectors[:, number] - centre[number]
        spread = np.sqrt(np.einsum("tf,tf->f", block, block) / tokens)
        # Rounding gives a constant feature a little spread.
        scales[number] = 1 / np.where(spread > 1e-5 * abs(centre[number]), spread, np.inf)
        block *= scales[number]
        for sums in (each @ block for each in summing):
            alignments[number] += np.square(sums.sum(axis=0)).sum() - np.square(sums).sum()
        alignments[number] /= np.linalg.norm((block[some] @ block[some].T)[apart]) or np.inf
    best = alignments.max()
    blocks = (alignments.clip(0) / best) ** _SHARPNESS if best > 0 else np.ones(count)
    blocks *= blocks >= _LEAST_WEIGHT
    blocks /= blocks.sum()
    return centre, scales * np.sqrt(blocks / features, dtype=np.float32)[:, None], blocks


def _placed(vectors: Matrix, centre: Matrix, factors: Matrix) -> Matrix:
    kept = np.flatnonzero(factors.any(axis=1))
    placed = vectors.take(kept, axis=1)
    placed -= centre[kept]
    placed *= factors[kept]
    return placed.reshape(len(vectors), len(kept) * centre.shape[1])


def _calibration(outputs: Floats, labels: Targets) -> tuple[float, Floats]:
    """One slope, and a shift for each class, from held-out outputs to log odds.

    As in Platt's scaling, targets stop short of 0 and 1, so few codes never make a certainty.
    """
    classes, members = outputs.shape[1], labels.astype(np.int64)
    counts = np.bincount(members)[members, None]
    targets = (np.eye(classes)[members] * counts + 1) / (counts + classes)
    unit = outputs.std() or 1

    def loss(terms: Floats) -> tuple[float, Floats]:
        logs = special.log_softmax(terms[0] * outputs / unit + terms[1:], axis=1)
        errors = np.exp(logs) - targets
        return -(targets * logs).sum(), np.append((errors * outputs).sum() / unit, errors.sum(0))

    bounds = [(0, None), *[(None, None)] * classes]
    terms = optimize.minimize(loss, np.zeros(classes + 1), jac=True, bounds=bounds).x
    return terms[0] / unit, terms[1:]
