"""A model and its cross-validation, from vectors in memory."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, cast

import numpy as np
import polars as pl
from sklearn.metrics import cohen_kappa_score, roc_auc_score

from embstore.compute.lanes import one_blas_thread
from embstore.probes.coding.coder import Blend, Coder
from embstore.probes.coding.guesses import Guesses, choose, class_shares, from_outputs
from embstore.probes.design.folds import Mask, Split, Targets, TooLittleData, make_splits
from embstore.probes.design.labels import as_classes, class_counts, type_of
from embstore.probes.estimators.contract import Examples, Floats, Matrix
from embstore.probes.recipes.recipe import Folds, LabelType
from embstore.schemas.errors import InputError, counted
from embstore.schemas.grid import Integers
from embstore.tokens.codes import DRAWN, IS_CODED, IS_RANDOM, SUGGESTED

FOLDS = 5
MIN_CODES = 20
MIN_OF_A_CLASS = 3
MAX_CLASSES = 50

_CURVE_SHARES = (0.25, 0.5, 0.75)


@dataclass(frozen=True, eq=False)
class Training:
    codes: pl.DataFrame
    """A row for each token, coded or not."""
    folds: Integers
    """For each of all tokens, the split that holds out its unit, from 0."""
    unit: str
    classes: pl.Series | None
    coder: Coder
    examples: Examples[Matrix]
    """The coded tokens, which `splits` divide."""
    splits: list[Split]
    models: list[Blend]
    """One for each split, and last the one that learnt from all codes."""
    shares: Floats
    """Of the classes among all tokens, as far as is known."""

    @property
    def label_type(self) -> LabelType:
        return "number" if self.classes is None else "classes"

    @cached_property
    def rows(self) -> Integers:
        """The coded tokens' rows in `codes`."""
        return np.flatnonzero(self.codes["code"].is_not_null())

    @cached_property
    def held_out(self) -> Floats:
        """(coded token, class): from the split that tested it."""
        return self._tested(self.models[:-1])

    @cached_property
    def scored(self) -> Mask:
        """Suggested tokens are the hard ones, so they count only if there are too few others."""
        usual = self.codes[DRAWN].ne_missing(SUGGESTED).to_numpy()[self.rows]
        labels = self.examples.labels
        lacks_class = self.classes is not None and len(set(labels[usual])) < len(set(labels))
        return np.asarray(usual | (usual.sum() < MIN_CODES or lacks_class))

    @property
    def predicted(self) -> Targets:
        return self.held_out[:, 0] if self.classes is None else choose(self.held_out, self.shares)

    @property
    def scores(self) -> dict[str, float]:
        return self.scores_among(self.scored)

    def scores_among(self, tested: Mask) -> dict[str, float]:
        return scores_of(self.examples.labels[tested], self.held_out[tested], self.shares)

    @one_blas_thread()
    def learning_curve(self) -> pl.DataFrame:
        """Balanced accuracy or Pearson's r, by the number of codes that each fold learnt from."""
        random = np.random.default_rng(self.examples.seed)
        orders = [random.permutation(np.flatnonzero(each.train)) for each in self.splits]
        size, points = np.mean([len(each) for each in orders]), []
        for share in (each for each in (*_CURVE_SHARES, 1) if each == 1 or each * size >= 10):
            subsets = (each[: round(share * len(each))] for each in orders)
            held_out = self.held_out
            if share < 1:
                held_out = self._tested([_fit(self.coder, self.examples, each) for each in subsets])
            scores = scores_of(
                self.examples.labels[self.scored], held_out[self.scored], self.shares
            )
            points.append((round(share * size), next(iter(scores.values()))))
        return pl.DataFrame(points, {"codes": pl.Int64, "score": pl.Float64}, orient="row")

    def guess(self, vectors: Matrix, rows: Integers) -> Guesses:
        """As `guesses`, from the vectors of some tokens, which must be a random draw."""
        weights = np.hstack([each.linear.weights for each in self.models]).astype(np.float32)
        products = (vectors @ weights).reshape(len(vectors), len(self.models), -1)
        outputs = np.full((self.codes.height, *products.shape[1:]), np.nan)
        outputs[rows] = products + [each.linear.bias for each in self.models]
        places = np.zeros(self.codes.height, np.int64)
        places[rows] = np.arange(len(rows))
        return self.guesses(outputs, lambda some: vectors[places[some]])

    def guesses(self, outputs: Floats, vectors_of: Callable[[Integers], Matrix]) -> Guesses:
        """From (token, model, output), for all tokens and each of the `models`."""
        values = from_outputs(outputs)
        held_out = values[np.arange(len(values)), self.folds]
        held_out[self.rows] = self.held_out
        shares, others = self.shares, np.delete(values[:, -1], self.rows, axis=0)
        if self.classes is not None and not np.isnan(others).all():
            shares = class_shares(self.examples.labels, others)

        def covariance(rows: Integers) -> Floats:
            return self.models[-1].covariance(vectors_of(rows), self.examples.inputs)

        return Guesses(self.classes, values[:, -1], held_out, shares, covariance)

    def deciding_as(self, guesses: Guesses) -> Self:
        """With the class shares that labelled the tokens, so that scores are of those labels."""
        return replace(self, shares=guesses.shares)

    def _tested(self, models: list[Blend]) -> Floats:
        outputs = np.empty((len(self.rows), len(self.shares)))
        for split, model in zip(self.splits, models, strict=True):
            linear = model.linear
            outputs[split.test] = self.examples.inputs[split.test] @ linear.weights + linear.bias
        return from_outputs(outputs)


@one_blas_thread()
def train(
    tokens: pl.DataFrame,
    codes: pl.DataFrame,
    vectors: Matrix,
    seed: int = 0,
    *,
    features: int,
    label_type: LabelType | None = None,
    namesakes: Mapping[str, str] | None = None,
) -> Training:
    """`vectors` has a row for each coded token, in blocks of `Views.features`."""
    is_coded, labels = codes["code"].is_not_null(), codes["code"].drop_nulls()
    label_type = require_enough(labels, label_type)
    classes = labels.unique().sort() if label_type == "classes" else None
    targets = labels.cast(pl.Float64) if classes is None else labels.rank("dense").cast(int) - 1
    tokens = tokens.with_columns(pl.col("speaker").replace(namesakes or {}))
    units = ("speaker", "utterance", "token")
    unit = next(each for each in units if tokens[each].filter(is_coded).n_unique() >= FOLDS)
    strata = as_classes(labels, label_type)
    splits = make_splits(tokens.filter(is_coded), strata, Folds(count=FOLDS, by=unit), seed)
    splits = [each for each in splits if each.test.any()]
    numbers = tokens[unit].rank("dense").cast(pl.Int64).to_numpy()
    examples = Examples(vectors, targets.to_numpy(), numbers[is_coded.to_numpy()], seed=seed)
    folds = np.arange(numbers.max() + 1) % len(splits)  # Any will do for a unit without codes.
    for number, split in enumerate(splits):
        folds[examples.units[split.test]] = number
    coder = Coder(features, 0 if classes is None else len(classes))
    subsets = (*(np.flatnonzero(each.train) for each in splits), np.arange(len(labels)))
    models = [_fit(coder, examples, each) for each in subsets]
    shares = np.ones(1)
    if classes is not None:
        is_random = codes.filter(IS_CODED).select(IS_RANDOM).to_series().to_numpy()
        usual = examples.labels[is_random | (is_random.sum() < MIN_CODES)]
        shares = (np.bincount(usual, minlength=len(classes)) + 1) / (len(usual) + len(classes))
    return Training(codes, folds[numbers], unit, classes, coder, examples, splits, models, shares)


def require_enough(labels: pl.Series, declared: LabelType | None) -> LabelType:
    label_type = type_of(labels, declared)
    counts = labels.unique_counts()
    if label_type == "classes" and len(counts) > MAX_CLASSES:
        raise InputError(
            f"The codes have {len(counts):,} classes, and the limit is {MAX_CLASSES}. Check "
            "--label, and leave a cell empty where a number has no value."
        )
    fewest = MIN_OF_A_CLASS if label_type == "classes" else 1
    if len(labels) < MIN_CODES or (counts >= fewest).sum() < 2:
        found = f": {class_counts(labels)}" if len(labels) else ""
        raise TooLittleData(
            f"A model needs {MIN_CODES} codes, with {MIN_OF_A_CLASS} or more of each of two "
            f"classes or else numbers that differ. It has {counted(len(labels), 'code')}{found}."
        )
    return label_type


def scores_of(truth: Targets, guessed: Floats, shares: Floats) -> dict[str, float]:
    """The first is the one to go by. Those that need every class are NaN without one."""
    if guessed.shape[1] == 1:
        varies = truth.std() > 0 and guessed.std() > 0
        pcc = np.corrcoef(truth, guessed[:, 0])[0, 1] if varies else np.nan
        return {"pcc": float(pcc), "mse": float(np.square(truth - guessed[:, 0]).mean())}
    choices, present = choose(guessed, shares), np.unique(truth).astype(np.int64)
    scores = dict.fromkeys(("balanced_accuracy", "accuracy", "kappa", "auc"), np.nan)
    if len(present) > 1:
        scores |= {
            "balanced_accuracy": np.mean([(choices[truth == k] == k).mean() for k in present]),
            "kappa": cohen_kappa_score(truth, choices),
            "auc": np.mean([roc_auc_score(truth == k, guessed[:, k]) for k in present]),
        }
    scores["accuracy"] = (choices == truth).mean()
    scores["confidence"] = guessed[np.arange(len(truth)), choices].mean()
    return {name: float(value) for name, value in scores.items()}


def _fit(coder: Coder, examples: Examples[Matrix], rows: Integers) -> Blend:
    own = Examples(examples.inputs[rows], examples.labels[rows], examples.units[rows])
    return cast(Blend, coder.fit(own).model)
