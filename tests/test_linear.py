"""Linear probes: their arithmetic, their tuning, and the cache that keeps their fits."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from embstore.probes.design.folds import inner_splits
from embstore.probes.estimators import SVM, classifier_of
from embstore.probes.estimators import Ridge as OurRidge
from embstore.probes.estimators.contract import Examples
from embstore.probes.estimators.linear import solutions
from embstore.probes.fit import cache
from embstore.probes.fit.fits import Fit
from embstore.probes.recipes.loading import load_recipe

SPEAKERS = np.repeat(np.arange(20), 8)


def examples(vectors, labels):
    return Examples(vectors[:160], labels[:160], SPEAKERS)


@pytest.mark.parametrize("features", [10, 300])
def test_ridge_equals_scikit_learns_at_the_penalty_that_it_chose(features):
    vectors = np.random.default_rng(0).normal(3, 2, (200, features))
    labels = vectors[:, 0] + np.random.default_rng(1).standard_normal(200)
    fitted = OurRidge().fit(examples(vectors, labels))
    model = make_pipeline(StandardScaler(), Ridge(fitted.model.chosen["penalty"]))
    expected = model.fit(vectors[:160], labels[:160]).predict(vectors[160:])
    assert fitted.predict(vectors[160:]).values == pytest.approx(expected, abs=1e-3)


def test_discriminant_analysis_equals_scikit_learns():
    random = np.random.default_rng(0)
    labels = np.arange(210) % 3
    vectors = random.standard_normal((210, 6)) + random.standard_normal((3, 6))[labels]
    theirs = LinearDiscriminantAnalysis(solver="lsqr").fit(vectors[:150], labels[:150])
    found = solutions(vectors[:150], labels[:150], np.zeros((1, 6)))[0].predict(vectors[150:])
    assert found.values.tolist() == theirs.predict(vectors[150:]).tolist()
    np.testing.assert_allclose(found.probabilities, theirs.predict_proba(vectors[150:]), atol=1e-6)


def test_ridge_is_not_tuned_to_recognise_its_speakers():
    """Leaving out single tokens would find every rating, by the speaker's voice."""
    random, owners = np.random.default_rng(0), np.repeat(np.arange(60), 8)
    vectors = random.standard_normal((60, 25))[owners] + 0.1 * random.standard_normal((480, 25))
    fitted = OurRidge().fit(examples(vectors, random.standard_normal(60)[owners]))
    assert fitted.predict(vectors[160:]).values.std() < 0.5


def test_the_studys_linear_controls_tune_their_penalty():
    random = np.random.default_rng(0)
    labels, vectors = np.arange(200) % 2, random.standard_normal((200, 100))
    controls = [each for each in load_recipe("ccr").experiment if each.classifier == "logistic"]
    assert len(controls) == 2
    for experiment in controls:
        classifier = classifier_of(experiment, "classes")
        noisy, clear = (
            classifier.fit(examples(vectors + cue * labels[:, None], labels)).model.chosen["C"]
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
    copy = Path(shutil.copytree(Path(cache.__file__).parents[1], "package/probes"))
    monkeypatch.setattr(cache, "__file__", str(copy / "fit/cache.py"))
    monkeypatch.setattr(cache, "_code", cache._code.__wrapped__)
    fits = [Fit(SVM(), examples(np.zeros((200, 1)), np.zeros(200)), np.zeros((40, 1)))]
    before = cache.fit_keys(fits)
    assert cache.fit_keys(fits) == before
    with (copy / "estimators/svm_grid.py").open("a") as file:
        file.write("_DEGREE = 2\n")
    assert cache.fit_keys(fits) != before
