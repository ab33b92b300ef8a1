"""Linear probes: their arithmetic, their tuning, and the cache that keeps their fits."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from embstore.probes.design.folds import inner_splits
from embstore.probes.estimators import Classifier, ridge
from embstore.probes.estimators.fit import Fit
from embstore.probes.estimators.linear import predictions
from embstore.probes.fit import cache
from embstore.probes.recipes.loading import load_recipe

SPEAKERS = np.repeat(np.arange(20), 8)


def fit_of(vectors, labels):
    return Fit(vectors[None, :160], labels[:160], SPEAKERS, vectors[None, 160:], 0, "cpu")


@pytest.mark.parametrize("features", [10, 300])
def test_ridge_equals_scikit_learns_at_the_penalty_that_it_chose(features):
    vectors = np.random.default_rng(0).normal(3, 2, (200, features))
    labels = vectors[:, 0] + np.random.default_rng(1).standard_normal(200)
    outcome = ridge.predict(fit_of(vectors, labels))
    model = make_pipeline(StandardScaler(), Ridge(json.loads(outcome.chosen[0])["penalty"]))
    expected = model.fit(vectors[:160], labels[:160]).predict(vectors[160:])
    assert outcome.predicted[0] == pytest.approx(expected, abs=1e-3)


def test_discriminant_analysis_equals_scikit_learns():
    random = np.random.default_rng(0)
    labels = np.arange(210) % 3
    vectors = random.standard_normal((210, 6)) + random.standard_normal((3, 6))[labels]
    expected = LinearDiscriminantAnalysis().fit(vectors[:150], labels[:150]).predict(vectors[150:])
    [found] = predictions(vectors[:150], labels[:150], vectors[150:], np.zeros((1, 6)))
    assert found.tolist() == expected.tolist()


def test_ridge_is_not_tuned_to_recognise_its_speakers():
    """Leaving out single tokens would find every rating, by the speaker's voice."""
    random, owners = np.random.default_rng(0), np.repeat(np.arange(60), 8)
    vectors = random.standard_normal((60, 25))[owners] + 0.1 * random.standard_normal((480, 25))
    outcome = ridge.predict(fit_of(vectors, random.standard_normal(60)[owners]))
    assert outcome.predicted.std() < 0.5


def test_the_studys_linear_controls_tune_their_penalty():
    random = np.random.default_rng(0)
    labels, vectors = np.arange(200) % 2, random.standard_normal((200, 100))
    controls = [each for each in load_recipe("ccr").experiment if each.classifier == "logistic"]
    assert len(controls) == 2
    for experiment in controls:
        classifier = Classifier.of(experiment, "classes")
        noisy, clear = (
            json.loads(classifier(fit_of(vectors + cue * labels[:, None], labels)).chosen[0])["C"]
            for cue in (0, 3)
        )
        assert noisy < 0.1 < clear


def test_inner_splits_hold_out_what_the_folds_do():
    words, labels = np.arange(160) % 7, np.arange(160) % 2
    splits = inner_splits(SPEAKERS, labels, unseen=words)
    assert (np.sum([split.test for split in splits], axis=0) == 1).all()
    for split in splits:
        assert not any(set(each[split.train]) & set(each[split.test]) for each in (SPEAKERS, words))
    assert len(inner_splits(0 * SPEAKERS, labels)) == 3


def test_a_change_in_code_that_a_classifier_imports_changes_a_fits_key(monkeypatch):
    copy = Path(shutil.copytree(Path(cache.__file__).parent, "package/probes"))
    monkeypatch.setattr(cache, "__file__", str(copy / "fit_cache.py"))
    monkeypatch.setattr(cache, "_code", cache._code.__wrapped__)
    fit = Classifier("svm", {}), fit_of(np.zeros((200, 1)), np.zeros(200))
    before = cache.fit_key(*fit)
    assert cache.fit_key(*fit) == before
    with (copy / "svm_grid.py").open("a") as file:
        file.write("_DEGREE = 2\n")
    assert cache.fit_key(*fit) != before
