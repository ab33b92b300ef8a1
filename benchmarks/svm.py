"""The vowel study's grid of 600 fits, on made-up vectors the size of a flattened convolution 2."""

import numpy as np
import torch
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.svm import SVC

from benchmarks.harness import report, timed
from embstore.probes.estimators.gram import Gram
from embstore.probes.estimators.svm_grid import grid_scores, make_grid

TOKENS, FEATURES = 201, 50_688
GRID = {
    "C": [0.5 * step for step in range(1, 11)],
    "gamma": ["scale", "auto"],
    "kernel": ["linear", "poly", "rbf"],
}


def run(device: torch.device) -> None:
    random = np.random.default_rng(0)
    labels = random.integers(2, size=TOKENS)
    causes = random.standard_normal((TOKENS, 20)) + 0.6 * labels[:, None]
    vectors = np.maximum(causes @ random.standard_normal((20, FEATURES)) / 10, 0).astype(np.float16)
    splits = list(StratifiedKFold(5).split(vectors, labels))

    def search() -> np.ndarray:
        grid = GRID | {"decision_function_shape": ["ovr", "ovo"]}
        found = GridSearchCV(SVC(), grid, cv=splits, refit=False, n_jobs=-1)
        results = found.fit(vectors.astype(np.float64), labels).cv_results_
        return results["mean_test_score"][results["param_decision_function_shape"] == "ovr"]

    def from_the_gram_matrix() -> np.ndarray:
        return grid_scores(Gram.of(vectors, str(device)), labels, make_grid(*GRID.values()), splits)

    theirs, ours = timed(search), timed(from_the_gram_matrix)
    np.testing.assert_allclose(ours.result, theirs.result)
    report(f"An SVM grid on {TOKENS} × {FEATURES:,}", "GridSearchCV", theirs, ours, "equal scores")
