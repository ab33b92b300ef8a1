"""Intervals, against simulations in which the truth is known."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from scipy.special import ndtr
from sklearn import metrics

from embstore.compute.lanes import one_blas_thread
from embstore.probes.analysis.bootstrap import difference, estimate
from embstore.probes.analysis.scores import METRICS
from embstore.probes.design.experiments import Design
from embstore.probes.design.folds import Split
from embstore.probes.design.studied_corpus import StudiedCorpus
from embstore.probes.fit.curve import Curve, spread
from embstore.probes.recipes.recipe import Experiment, Folds
from embstore.tokens.found import Found

FEATURES = 32


def design_of(labels, speakers, label_type="classes", words=None, count=4):
    tokens = pl.DataFrame({"token": np.arange(len(labels)), "speaker": speakers, "word": words})
    folds = Folds(unseen=None if words is None else "word")
    experiment = Experiment(name="x", tokens="x", label="y", windows=["x"], folds=folds)
    splits = [Split(n + 1, speakers % count != n, speakers % count == n) for n in range(count)]
    corpus, sample = StudiedCorpus(SimpleNamespace(utterances=tokens)), Found(tokens)
    return Design(corpus, experiment, None, sample, label_type, pl.Series(labels), splits, tokens)


def curve_of(design, predicted, **more):
    return Curve(design, "m", "m", "x", [1], design.splits, np.array([predicted], float), **more)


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


def rated(design, cue, random):
    """Ridge on ratings of speakers, with a penalty that follows the labels, as a tuned one does."""
    speakers, ratings = design.tokens["speaker"].to_numpy(), design.targets
    vectors = 0.6 * random.standard_normal((len(ratings), 8))
    vectors += 0.8 * random.standard_normal((speakers.max() + 1, 8))[speakers]
    vectors[:, 0] += cue * ratings
    (predicted, spreads), truths = np.zeros((2, len(ratings))), []
    for split in design.splits:
        centre, mean = vectors[split.train].mean(axis=0), ratings[split.train].mean()
        train, wanted = vectors[split.train] - centre, ratings[split.train] - mean
        fit = abs(np.corrcoef(train[:, 0], wanted)[0, 1])
        w = np.linalg.solve(train.T @ train + 10 / fit**3 * np.eye(8), train.T @ wanted)
        guesses = (vectors - centre) @ w
        predicted[split.test], spreads[split.test] = mean + guesses[split.test], spread(guesses)
        slope = cue * w[0]
        mse = (1 - slope) ** 2 + w @ w + (mean - centre @ w) ** 2
        truths.append([slope / np.sqrt(w @ w + slope**2), mse])
    return curve_of(design, predicted, spreads=spreads[None]), np.mean(truths, axis=0)


def studies(label_type, speakers, cues, runs, folds=4):
    """In each run, a curve for each cue, with its true value of both metrics."""
    random = np.random.default_rng(0)
    for _ in range(runs):
        owners = np.repeat(np.arange(speakers), random.integers(4, 21, speakers))
        if label_type == "number":
            design = design_of(random.normal(size=speakers)[owners], owners, "number", count=folds)
            yield [rated(design, cue, random) for cue in cues]
        else:
            design = design_of(random.integers(2, size=len(owners)), owners, count=folds)
            fitted = (cross_validated(design, cue, random) for cue in cues)
            yield [(curve, [truth, truth]) for curve, truth in fitted]


@one_blas_thread()
def coverage(label_type, speakers, cue, runs, folds=4):
    """For each metric, of a score and of the difference between two."""
    covered = []
    for (one, truths), (other, lesser) in studies(
        label_type, speakers, [cue, cue / 2], runs, folds
    ):
        for metric, truth, less in zip(METRICS[label_type], truths, lesser, strict=True):
            score, gap = estimate(one, metric, 0).mean, difference(one, other, metric, 0).mean
            covered += [score.low <= truth <= score.high, gap.low <= truth - less <= gap.high]
    return np.reshape(covered, (runs, 4)).mean(axis=0)


@pytest.mark.parametrize(("speakers", "cue"), [(12, 0), (40, 0.7)])
def test_intervals_cover_the_truth_about_95_times_in_100(speakers, cue):
    assert coverage("classes", speakers, cue, runs=250) == pytest.approx([0.95] * 4, abs=0.035)


def test_intervals_on_ratings_of_few_speakers_cover_the_truth_as_often_or_more():
    covered = coverage("number", 12, 0, runs=250)
    assert covered.min() >= 0.915
    assert covered.mean() == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize("folds", [4, 12])
@pytest.mark.parametrize("cue", [0, 2])
def test_pearsons_r_is_unbiased_with_few_speakers_a_fold(folds, cue):
    runs = studies("number", 12, [cue], 150, folds)
    errors = [estimate(curve, "pcc", 0).mean.value - truths[0] for [(curve, truths)] in runs]
    assert np.mean(errors) == pytest.approx(0, abs=0.07)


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
    rating = curve_of(design_of(numbers + guesses, speakers, "number"), guesses)
    means = np.array([(numbers + guesses)[speakers != each].mean() for each in speakers])
    for curve, metric, expected in [
        (curves, "accuracy", metrics.accuracy_score(classes, guesses)),
        (curves, "balanced_accuracy", metrics.balanced_accuracy_score(classes, guesses)),
        (rating, "mse", metrics.mean_squared_error(numbers + guesses, guesses)),
        (rating, "pcc", np.corrcoef(numbers + guesses - means, guesses - means)[0, 1]),
    ]:
        score = estimate(curve, metric, 0).mean
        assert score.value == pytest.approx(expected)
        assert np.isnan([score.low, score.high]).all()
