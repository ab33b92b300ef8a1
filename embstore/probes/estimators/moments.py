"""Linear probes in closed form, from sums and products that are gathered in one pass.

Tokens that are in the same sets form a *cell*. A set's moments are the sum of its cells', so all
folds and penalties share them. Numbers get ridge regression, and classes discriminant analysis.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import sparse
from torch import Tensor

from embstore.compute.stopping import stop_if_abandoned
from embstore.probes.design.folds import Mask, Split, Targets
from embstore.probes.estimators.linear import Linear
from embstore.schemas.grid import Integers

TUNED_ON = 10_000
"""Of more examples, about this many, evenly spaced, are scored to choose a penalty."""

_MAX_CELLS = 16
"""Each takes a matrix of products."""
_BLOCK_ROWS = 2048
_CONSTANT = 1e-6
"""A variance below this share of the mean square is rounding."""
_FREE = 1e-4
"""The penalty of a column that has none, which may be constant or repeat another."""
_JITTER = 1e-10
_FLOAT32_FROM = 1e-3
"""Weaker penalties would let the rounding of float32 products show."""


@dataclass(frozen=True)
class Penalties:
    kind: Literal["shrinkage", "penalty", "penalty per token"]
    values: tuple[float, ...]
    """The strongest first, which wins a tie."""
    features: int
    """How many there were before any rotation."""
    columns: int
    """Those that are penalised. Of any further ones, the next `free` are used."""
    free: int = 0
    standardise: bool = True
    equal_priors: bool = False

    @property
    def dtype(self) -> torch.dtype:
        is_strong = self.kind != "penalty" and min(self.values) >= _FLOAT32_FROM
        return torch.float32 if is_strong else torch.float64


@dataclass(frozen=True)
class Lesson:
    """The tokens of one fit, and the splits of them that it is tuned in, among all tokens."""

    train: Mask
    inner: list[Split]

    @classmethod
    def of(cls, places: Integers, inner: Sequence[Split], tokens: int) -> Self:
        """`inner` has masks over just the training tokens, which are at `places`."""

        def among_all(own: Mask | bool) -> Mask:
            mask = np.zeros(tokens, bool)
            mask[places] = own
            return mask

        splits = [Split(each.fold, among_all(each.train), among_all(each.test)) for each in inner]
        return cls(among_all(True), splits)


def sharing_cells(lessons: Sequence[Lesson]) -> Iterator[tuple[Integers, Sequence[Lesson]]]:
    """Runs of lessons that can share one pass, with each token's cell, or -1 for none."""
    used = np.any([lesson.train for lesson in lessons], axis=0)
    own = np.zeros(used.sum(), np.int64)
    for lesson in lessons:
        for mask in (lesson.train, *(m for s in lesson.inner for m in (s.train, s.test))):
            own = 2 * own + mask[used]
            own = (np.bincount(own) > 0).cumsum()[own] - 1
    if own.max() >= _MAX_CELLS and lessons[1:]:
        yield from sharing_cells(lessons[: len(lessons) // 2])
        yield from sharing_cells(lessons[len(lessons) // 2 :])
    else:
        cells = np.full(len(used), -1)
        cells[used] = own
        yield cells, lessons


class Moments:
    """Of one layer. An example is a vector with its token's label, and a token may have many."""

    def __init__(
        self,
        labels: Targets,
        cells: Integers,
        penalties: Penalties,
        device: str = "cpu",
        counts: Integers | None = None,
    ) -> None:
        """`counts` has each token's examples, by default one. All must be added before a fit."""
        self._is_number, self._cells, self._dtype = labels.dtype.kind == "f", cells, penalties.dtype
        self._labels, self._device = labels, device
        self._outputs = 2 if self._is_number else max(2, int(labels.max()) + 1)
        count, width = int(cells.max()) + 1, penalties.columns + penalties.free
        self._totals, self._sums, self._products = (
            torch.zeros(count, *shape, dtype=torch.float64, device=device)
            for shape in ([self._outputs], [self._outputs, width], [width, width])
        )
        self._origin: Tensor | None = None
        sizes = np.bincount(cells + 1, counts)[1:].astype(np.int64).tolist()
        self._stride = -(-sum(sizes) // TUNED_ON) if len(penalties.values) > 1 else 0
        # Made once, since many arrays that come and go would leave the heap full of holes.
        self._sizes, self._added = sizes, [0] * count
        self._waiting = [self._room(min(size, _BLOCK_ROWS), width, "cpu") for size in sizes]
        kept = (-(-size // self._stride) if self._stride else 0 for size in sizes)
        self._kept = [self._room(size, width, device) for size in kept]
        self._solved: dict[tuple[bytes, Penalties], tuple[Tensor, Tensor]] = {}

    def add(self, vectors: NDArray[np.floating], tokens: Integers) -> None:
        cells = self._cells[tokens]
        for cell in np.unique(cells[cells >= 0]):
            own = np.flatnonzero(cells == cell)
            block, labels = self._waiting[cell]
            while len(own):
                stop_if_abandoned()
                first = self._added[cell] % len(block)
                rows, own = np.split(own, [len(block) - first])
                stop = first + len(rows)
                block.numpy()[first:stop] = vectors[rows]
                labels.numpy()[first:stop] = self._labels[tokens[rows]]
                self._added[cell] += len(rows)
                if stop == len(block) or self._added[cell] == self._sizes[cell]:
                    self._add(cell, block[:stop].to(self._device), labels[:stop].to(self._device))

    def fit(self, lesson: Lesson, penalties: Penalties) -> Linear:
        """With the penalty that does best in the inner splits."""
        if len(penalties.values) == 1:
            return self._solution(lesson.train, penalties, penalties.values[0])
        errors = self.errors(lesson.inner, penalties)
        best = penalties.values[errors.argmin()]
        linear = self._solution(lesson.train, penalties, best)
        return replace(linear, chosen={penalties.kind: best}, development_loss=float(errors.min()))

    def _solution(self, train: Mask, penalties: Penalties, value: float) -> Linear:
        [weights], [bias] = self._solve(self._within(train), penalties, [value])
        assert self._origin is not None
        weights = weights.double()
        bias = bias - self._origin[: len(weights)].double() @ weights
        return Linear(weights.contiguous().cpu().numpy(), bias.cpu().numpy())

    def errors(self, inner: Sequence[Split], penalties: Penalties) -> NDArray[np.float64]:
        """Each penalty's mean squared error, or its error rate with all classes weighted alike."""
        found = [each for split in inner for each in self._guesses(split, penalties)]
        if not found:
            return np.zeros(len(penalties.values))
        guesses, truth = (torch.cat(each).cpu().numpy() for each in zip(*found, strict=True))
        if self._is_number:
            return np.asarray(((guesses.T - truth) ** 2).mean(axis=1))
        return np.average(truth != guesses.T, axis=1, weights=1 / np.bincount(truth)[truth])

    def _room(self, examples: int, width: int, device: str) -> tuple[Tensor, Tensor]:
        kind = torch.float64 if self._is_number else torch.int64
        return (
            torch.empty(examples, width, dtype=self._dtype, device=device),
            torch.empty(examples, dtype=kind, device=device),
        )

    def _add(self, cell: int, block: Tensor, labels: Tensor) -> None:
        if self._origin is None:
            # Products about a point near the mean keep their digits when the mean is taken off.
            self._origin = block.mean(0)
        block -= self._origin
        if self._is_number:
            targets = torch.stack([torch.ones_like(labels), labels], 1)
        else:
            targets = torch.nn.functional.one_hot(labels, self._outputs)
        self._totals[cell] += targets.sum(0)
        self._sums[cell] += _weighted_sums(targets.T.to(block.dtype), block)
        _add_square(self._products[cell], block)
        if self._stride:
            before = self._added[cell] - len(block)
            for kept, new in zip(self._kept[cell], (block, labels), strict=True):
                taken = new[-before % self._stride :: self._stride]
                kept[-(-before // self._stride) :][: len(taken)] = taken

    def _within(self, rows: Mask) -> Integers:
        return np.unique(self._cells[rows])

    def _guesses(self, split: Split, penalties: Penalties) -> Iterable[tuple[Tensor, Tensor]]:
        """(example, penalty), with the labels."""
        cells = self._within(split.train)
        if (key := (cells.tobytes(), penalties)) not in self._solved:
            weights, bias = self._solve(cells, penalties, penalties.values)
            self._solved[key] = weights.permute(1, 0, 2).flatten(1), bias
        weights, bias = self._solved[key]
        for block, labels in (self._kept[cell] for cell in self._within(split.test)):
            outputs = (block[:, : len(weights)] @ weights).unflatten(1, bias.shape) + bias
            yield outputs[..., 0] if self._is_number else outputs.argmax(2), labels

    def _solve(
        self, cells: Integers, penalties: Penalties, values: Sequence[float]
    ) -> tuple[Tensor, Tensor]:
        """(penalty, column, output) and (penalty, output), about the origin."""
        used, own = slice(penalties.columns + penalties.free), slice(penalties.columns)
        totals, sums = self._totals[cells].sum(0), self._sums[cells].sum(0)[:, used]
        scatter = self._products[cells[0], used, used].clone()
        for cell in cells[1:]:
            scatter += self._products[cell, used, used]
        dtype, groups = self._dtype, slice(1 if self._is_number else None)
        count, means = totals[groups].sum(), sums[groups] / totals[groups, None].clamp(min=1)
        centre, squares = sums[groups].sum(0) / count, scatter.diagonal() / count
        variance = squares - centre**2
        variance = torch.where(variance > _CONSTANT * squares, variance, 1 + squares)
        scatter.addmm_(sums[groups].T, means, alpha=-1).div_(count)
        wanted = (sums[1:] - totals[1] * centre) / count if self._is_number else means - centre

        scale = variance.rsqrt() if penalties.standardise else torch.ones_like(variance)
        scatter, wanted = scatter.mul_(scale).mul_(scale[:, None]).to(dtype), wanted * scale
        typical = (scatter.diagonal()[own].sum() / penalties.features).clamp(min=_FREE)
        found = []
        for value in values:
            stop_if_abandoned()
            matrix = scatter * (1 - value if penalties.kind == "shrinkage" else 1)
            unit = {"shrinkage": typical, "penalty": 1 / count}.get(penalties.kind, 1)
            matrix.diagonal()[own] += value * unit + _JITTER
            matrix.diagonal()[own.stop :] += _FREE
            found.append(_solved(matrix, wanted.T.to(dtype)))
        weights = torch.stack(found).double()
        if self._is_number:
            bias = totals[1] / count
        else:
            priors = totals.sign() if penalties.equal_priors else totals / count
            bias = priors.log() - (wanted.T * weights).sum(1) / 2
        weights = weights * scale[:, None]
        return weights.to(dtype), (bias - centre @ weights).to(dtype)


def _weighted_sums(weights: Tensor, block: Tensor) -> Tensor:
    if block.device.type == "cpu":  # An example has one class, so most weights are zero.
        return torch.from_numpy(sparse.csr_array(weights.numpy()) @ block.numpy())
    return weights @ block


def _add_square(products: Tensor, block: Tensor) -> None:
    if block.device.type == "cpu":  # NumPy works out only half of a symmetric product.
        products.numpy()[:] += block.numpy().T @ block.numpy()
    else:
        products += block.T @ block


def _solved(matrix: Tensor, wanted: Tensor) -> Tensor:
    # Transposed, a symmetric matrix is in the order that LAPACK wants.
    factor, failed = torch.linalg.cholesky_ex(matrix.T)
    if failed:  # Rounding has outweighed the penalty.
        return torch.as_tensor(torch.linalg.pinv(matrix, hermitian=True) @ wanted)
    return torch.cholesky_solve(wanted, factor)
