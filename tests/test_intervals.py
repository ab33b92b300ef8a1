"""Intervals, against simulations in which the truth is known."""

import numpy as np
import polars as pl
import pytest
from scipy.special import ndtr
from sklearn import metrics

from embstore.compute.lanes import one_blas_thread
from embstore.probes.bootstrap import difference, estimate
from embstore.probes.curve import Curve
from embstore.probes.design import Design
from embstore.probes.finders.found import Found
from embstore.probes.folds import Split
from embstore.schemas.recipe import Experiment, Folds

FEATURES = 32


def design_of(labels, speakers, label_type="classes", words=None):
    tokens = pl.DataFrame({"token": np.arange(len(labels)), "speaker": speakers, "word": words})
    folds = Folds(unseen=None if words is None else "word")
    experiment = Experiment(name="x", tokens="x", label="y", windows=["x"], folds=folds)
    splits = [Split(fold + 1, speakers % 4 != fold, speakers % 4 == fold) for fold in range(4)]
    return Design(experiment, None, Found(tokens), label_type, pl.Series(labels), splits, tokens)


def curve_of(design, predicted):
    return Curve(design, "m", "m", "x", [1], design.splits, np.array([predicted], float))


def cross_validated(design, cue, random):
    """A linear probe on speakers who differ in voice and clarity, and its score on new ones."""
    speakers, signs = design.tokens["speaker"].to_numpy(), 2 * design.targets - 1
    vectors = random.standard_normal((len(signs), FEATURES))
    vectors += 0.5 * random.standard_normal((speakers.max() + 1, FEATURES))[speakers]
    vectors[:, 0] += cue * signs * random.normal(1, 0.5, speakers.max() + 1)[speakers]
    predicted, truths = np.zeros(len(signs)), []
    for split in design.splits:
        train = vectors[split.train]
        w = np.linalg.solve(train.T @ train + 10 * np.eye(FEATURES), train.T @ signs[split.train])
        predicted[split.test] = vectors[split.test] @ w > 0
        truths.append(ndtr(cue * w[0] / np.sqrt(1.25 * w @ w + (0.5 * cue * w[0]) ** 2)))
    return curve_of(design, predicted), np.mean(truths)


@one_blas_thread()
def coverage(speakers, cue, runs):
    """Of a score, and of the difference between two."""
    random, covered = np.random.default_rng(0), []
    for _ in range(runs):
        owners = np.repeat(np.arange(speakers), random.integers(4, 21, speakers))
        design = design_of(random.integers(2, size=len(owners)), owners)
        (one, truth), (other, lesser) = (cross_validated(design, c, random) for c in (cue, cue / 2))
        score = estimate(one, "balanced_accuracy", 0).mean
        gap = difference(one, other, "balanced_accuracy", 0).mean
        covered.append([score.low <= truth <= score.high, gap.low <= truth - lesser <= gap.high])
    return np.mean(covered, axis=0)


@pytest.mark.parametrize(("speakers", "cue"), [(12, 0), (40, 0.7)])
def test_intervals_cover_the_truth_about_95_times_in_100(speakers, cue):
    assert coverage(speakers, cue, runs=250) == pytest.approx([0.95, 0.95], abs=0.035)


def test_a_claim_about_new_words_is_as_unsure_as_the_words_are_few():
    """Every speaker says the same ten words, of which the probe knows six."""
    speakers, words = np.divmod(np.arange(400), 10)
    labels = words % 2
    predicted = np.where(words < 6, labels, 1 - labels)
    score = estimate(curve_of(design_of(labels, speakers, words=words), predicted), "accuracy", 0)
    assert score.mean.value == pytest.approx(0.6)
    assert score.mean.low < 0.4


def test_scores_equal_scikit_learns_and_few_speakers_get_no_interval():
    random = np.random.default_rng(0)
    speakers, classes, numbers = random.integers(4, size=(3, 90))
    guesses = np.where(random.random(90) < 0.5, classes, 0)
    curves = curve_of(design_of(classes, speakers), guesses)
    rated = curve_of(design_of(numbers + guesses, speakers, "number"), guesses)
    means = np.array([(numbers + guesses)[speakers != each].mean() for each in speakers])
    for curve, metric, expected in [
        (curves, "accuracy", metrics.accuracy_score(classes, guesses)),
        (curves, "balanced_accuracy", metrics.balanced_accuracy_score(classes, guesses)),
        (rated, "mse", metrics.mean_squared_error(numbers + guesses, guesses)),
        (rated, "pcc", np.corrcoef(numbers + guesses - means, guesses - means)[0, 1]),
    ]:
        score = estimate(curve, metric, 0).mean
        assert score.value == pytest.approx(expected)
        assert np.isnan([score.low, score.high]).all()
