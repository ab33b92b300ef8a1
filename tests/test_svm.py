import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.svm import SVC

from embstore.probes import gram
from embstore.probes.svm_grid import grid_scores, make_grid

GRID = {"C": [0.5, 2, 5], "gamma": ["scale", "auto"], "kernel": ["linear", "poly", "rbf"]}


def make_data(classes):
    random = np.random.default_rng(classes)
    labels, speakers = random.integers(classes, size=90), random.integers(12, size=90)
    vectors = random.standard_normal((90, 40)) + 0.4 * random.standard_normal((classes, 40))[labels]
    return (0.5 * vectors + 0.3).astype(np.float32), labels, speakers


@pytest.mark.parametrize("classes", [2, 3])
def test_the_grids_scores_equal_grid_search_cvs(classes, monkeypatch):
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
