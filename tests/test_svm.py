import tracemalloc
from threading import Event

import numpy as np
import pytest
import torch
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.svm import SVC

from embstore.compute import lanes
from embstore.probes.estimators import gram, svm, svm_grid
from embstore.probes.estimators.contract import Examples
from embstore.probes.estimators.svm_grid import classify, grid_scores, make_grid

GRID = {"C": [0.5, 2, 5], "gamma": ["scale", "auto"], "kernel": ["linear", "poly", "rbf"]}


def make_data(classes):
    random = np.random.default_rng(classes)
    labels, speakers = random.integers(classes, size=90), random.integers(12, size=90)
    vectors = random.standard_normal((90, 40)) + 0.4 * random.standard_normal((classes, 40))[labels]
    return (0.5 * vectors + 0.3).astype(np.float32), labels, speakers


@pytest.mark.parametrize(
    ("classes", "large", "few"), [(2, False, 0), (3, False, 0), (3, True, 0), (3, True, 40)]
)
def test_the_grids_scores_equal_grid_search_cvs(classes, large, few, monkeypatch):
    monkeypatch.setattr(svm_grid, "_FEW_FEATURES", few)
    if large:
        monkeypatch.setattr(gram, "_SMALL_BYTES", 0)
        monkeypatch.setattr(gram, "_NARROW", 1)
    monkeypatch.setattr(gram, "_BLOCK_BYTES", 8 * 90 * 7)
    vectors, labels, speakers = make_data(classes)
    splits = list(GroupKFold(5).split(vectors, labels, speakers))
    search = GridSearchCV(SVC(), GRID | {"decision_function_shape": ["ovr", "ovo"]}, cv=splits)
    results = search.fit(vectors.astype(np.float64), labels).cv_results_
    ours = grid_scores(gram.Gram.of(vectors), labels, make_grid(*GRID.values()), splits)
    assert len(set(ours)) > 5
    for shape in ("ovr", "ovo"):
        theirs = results["mean_test_score"][results["param_decision_function_shape"] == shape]
        np.testing.assert_allclose(ours, theirs)


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("kernel", GRID["kernel"])
def test_a_fit_predicts_as_svc_does_from_vectors_or_from_their_products(classes, kernel):
    vectors, labels, speakers = make_data(classes)
    vectors, (train, test) = np.tile(vectors, 3), np.split(np.arange(90), [50])
    expected = SVC(kernel=kernel).fit(vectors[train], labels[train]).predict(vectors[test])
    estimator, whole = (
        svm.SVM(C=(1,), kernel=(kernel,), gamma=("scale",)),
        gram.Gram.of(vectors).slim(),
    )
    assert whole.vectors is None
    for shown in (vectors.__getitem__, whole.__getitem__):
        fitted = estimator.fit(Examples(shown(train), labels[train], speakers[train]))
        assert fitted.predict(shown(test)).values.tolist() == expected.tolist()


@pytest.mark.parametrize(("few", "kernels"), [(0, 1.3), (4, 0.2)])
def test_a_large_fit_holds_one_kernel_or_with_few_features_none(few, kernels, monkeypatch):
    monkeypatch.setattr(svm_grid, "_FEW_FEATURES", few)
    monkeypatch.setattr(gram, "_SMALL_BYTES", 0)
    monkeypatch.setattr(gram, "_BLOCK_BYTES", 2**16)
    labels = np.arange(800) % 2
    vectors = np.random.default_rng(0).standard_normal((800, 4), np.float32) + 3 * labels[:, None]
    rows = np.arange(800)
    tracemalloc.start()
    try:
        whole, estimator = (
            gram.Gram.of(vectors),
            svm.SVM(C=(1,), kernel=("poly", "rbf"), inner_folds=2),
        )
        fitted = estimator.fit(Examples(whole[:600], labels[:600], rows[:600] // 60))
        predicted = fitted.predict(whole[600:]).values
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert whole.matrix is None and peak < kernels * 8 * 600**2
    assert (predicted == labels[600:]).mean() > 0.95


def test_large_fits_do_not_run_side_by_side(monkeypatch):
    monkeypatch.setattr(lanes, "cores", lambda: 4)
    assert [lanes.within_memory(16, 8 * n**2) for n in (0, 1000, 8000, 15_000)] == [16, 16, 3, 0]


def test_ctrl_c_does_not_wait_for_libsvm(monkeypatch):
    started, released, ended = Event(), Event(), Event()

    def fit(*_):
        started.set()
        released.wait(5)
        ended.set()

    monkeypatch.setattr(SVC, "fit", fit)
    vectors, labels, _ = make_data(2)
    task = (
        gram.Gram.of(vectors),
        labels,
        make_grid([1], ["auto"], ["rbf"]),
        *np.split(np.arange(90), 2),
    )
    with pytest.raises(KeyboardInterrupt), lanes.lanes(torch.device("cpu")) as pool:
        pool.submit(classify, *task)
        started.wait()
        raise KeyboardInterrupt
    assert not ended.is_set()
    released.set()
