"""The paper's MLP, trained until it stops, on made-up layers of its size and of a small study's."""

import joblib
import numpy as np
import torch
from sklearn.neural_network import MLPClassifier

from benchmarks.harness import report, timed
from embstore.compute.lanes import fit_workers
from embstore.probes.estimators.contract import Examples
from embstore.probes.estimators.mlp import MLP
from embstore.probes.fit.fits import Fit, perform

FITS = {5024: 24, 300: 96}
_TEST_TOKENS = 1000


def run(device: torch.device) -> None:
    for tokens, fits in FITS.items():
        random = np.random.default_rng(0)
        labels = random.integers(2, size=tokens + _TEST_TOKENS)
        layers = np.stack([_layer(labels, random) for _ in range(12)])
        train, test = layers[:, :tokens], layers[:, tokens:]
        arguments = (train, labels[:tokens], test, fits // 12)
        theirs, ours = timed(_scikit_learn, *arguments), timed(_embstore, *arguments, device)
        their_score, our_score = (
            np.mean(each.result == labels[tokens:]) for each in (theirs, ours)
        )
        assert abs(their_score - our_score) < 0.005, (their_score, our_score)
        report(
            f"{fits} MLP fits of {tokens:,} × 768",
            "scikit-learn under joblib",
            theirs,
            ours,
            f"accuracy {their_score:.1%} and {our_score:.1%}",
        )


def _layer(labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Correlated features with a weak cue, on which the MLP scores about as it does on speech."""
    causes = random.standard_normal((len(labels), 64)) + 0.25 * labels[:, None]
    features = causes @ random.standard_normal((64, 768)) / 8
    return (0.3 * (features + random.standard_normal(features.shape))).astype(np.float32)


def _scikit_learn(
    train: np.ndarray, labels: np.ndarray, test: np.ndarray, seeds: int
) -> np.ndarray:
    def fit(features: np.ndarray, unseen: np.ndarray, seed: int) -> np.ndarray:
        model = MLPClassifier((200,), max_iter=1000, random_state=seed)
        return model.fit(features, labels).predict(unseen)

    jobs = (
        joblib.delayed(fit)(*pair, seed)
        for seed in range(seeds)
        for pair in zip(train, test, strict=True)
    )
    return np.stack(joblib.Parallel(n_jobs=-1)(jobs))


def _embstore(
    train: np.ndarray, labels: np.ndarray, test: np.ndarray, seeds: int, device: torch.device
) -> np.ndarray:
    stack = len(train) if device.type == "cuda" else 1
    jobs = [
        [
            Fit(MLP(), Examples(train[n], labels, labels, seed=seed, device=str(device)), test[n])
            for n in range(first, first + stack)
        ]
        for seed in range(seeds)
        for first in range(0, len(train), stack)
    ]
    with fit_workers(device) as (pool, _):
        return np.stack([each["predicted"] for job in pool.map(perform, jobs) for each in job])
