"""Linear probes: their arithmetic, their tuning, and the cache that keeps their fits."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from embstore.probes.design.folds import Split, inner_splits
from embstore.probes.estimators import SVM, Discriminant, classifier_of, moments
from embstore.probes.estimators import Ridge as OurRidge
from embstore.probes.estimators.baselines import joint, multinomial
from embstore.probes.estimators.closed_form import Rows
from embstore.probes.estimators.contract import Examples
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


@pytest.mark.parametrize("shrinkage", [0.0001, 0.3, 1, None])
@pytest.mark.parametrize("features", [6, 300])
def test_discriminant_analysis_equals_scikit_learns(features, shrinkage):
    random = np.random.default_rng(0)
    labels = random.choice(3, 200, p=[0.6, 0.3, 0.1])
    vectors = random.normal(50, 3, (200, features)) + random.standard_normal((3, features))[labels]
    vectors *= np.arange(features)  # Of unlike sizes, and the first is constant.
    fitted = Discriminant(shrinkage=shrinkage).fit(examples(vectors, labels))
    used = shrinkage or fitted.model.chosen["shrinkage"]
    theirs = make_pipeline(StandardScaler(), LinearDiscriminantAnalysis("lsqr", used))
    expected = theirs.fit(vectors[:160], labels[:160]).predict_proba(vectors[160:])
    np.testing.assert_allclose(fitted.predict(vectors[160:]).probabilities, expected, atol=1e-3)


@pytest.mark.parametrize("estimator", [Discriminant(), OurRidge()])
def test_folds_share_one_pass_and_learn_what_they_would_alone(estimator, monkeypatch):
    random, folds = np.random.default_rng(0), SPEAKERS % 4
    labels = np.arange(160) % 3 * (1.5 if isinstance(estimator, OurRidge) else 1)
    vectors = (random.standard_normal((160, 40)) + 0.2 * labels[:, None]).astype(np.float32)
    lessons = []
    for fold in range(4):
        rows = np.flatnonzero(folds != fold)
        inner = [Split(k, folds[rows] != k, folds[rows] == k) for k in range(4) if k != fold]
        lessons.append(Examples(Rows(vectors, rows), labels[rows], SPEAKERS[rows], inner))
    alone = [estimator.fit(replace(each, inputs=vectors[each.inputs.places])) for each in lessons]
    squared, add = [], moments._add_square
    monkeypatch.setattr(moments, "_BLOCK_ROWS", 25)
    monkeypatch.setattr(moments, "_add_square", lambda to, x: squared.append(len(x)) or add(to, x))
    together = estimator.fit_together([(estimator, each) for each in lessons])
    assert squared == [25, 15] * 4
    for first, second in zip(alone, together, strict=True):
        assert first.model.chosen == second.model.chosen
        np.testing.assert_allclose(first.model.weights, second.model.weights, atol=1e-4)


def test_the_baselines_multinomial_regression_equals_scikit_learns(monkeypatch):
    monkeypatch.setattr(multinomial, "_TOLERANCE", 1e-7)
    random = np.random.default_rng(0)
    terms = random.random((300, 30)) < np.linspace(0.01, 0.5, 30)
    classes = (terms @ random.standard_normal((30, 4)) + random.gumbel(size=(300, 4))).argmax(1)
    table = sparse.csr_array(terms.astype(float))
    theirs = LogisticRegression(alpha=0.5, class_weight="balanced", tol=1e-7, max_iter=999)
    found = multinomial.multinomial(table, classes, 0.5).predict(table).probabilities
    np.testing.assert_allclose(found, theirs.fit(table, classes).predict_proba(table), atol=5e-3)


@pytest.mark.filterwarnings("error::FutureWarning")
def test_the_baselines_regression_for_two_classes_is_at_its_optimum_from_any_start():
    random = np.random.default_rng(0)
    terms = 1.0 * (random.random((300, 30)) < np.linspace(0.01, 0.5, 30))
    classes = 1 * (terms @ random.standard_normal(30) + random.logistic(size=300) > 1)
    table, fit, shares = sparse.csr_array(terms), None, 150 / np.bincount(classes)[classes]
    for penalty in (10, 0.1):
        fit = joint._regression(table, classes, penalty, fit)
        errors = shares * (fit.predict(table).probabilities[:, 1] - classes)
        assert abs(terms.T @ errors + penalty * fit.weights[:, 1]).max() < 0.05
        assert abs(errors.sum() + penalty * fit.bias[1]) < 0.05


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
