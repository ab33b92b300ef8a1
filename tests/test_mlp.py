import signal
import time
from threading import main_thread

import numpy as np
import pytest
import torch
from sklearn.neural_network import MLPClassifier

from embstore.compute.lanes import lanes
from embstore.compute.stopping import Abandoned
from embstore.compute.threads import map_ahead
from embstore.probes.estimators import mlp


def make_data(classes, members):
    """Members differ in difficulty, so that they stop in different epochs."""
    random = np.random.default_rng(0)
    labels = random.integers(classes, size=430)
    centres = random.standard_normal((classes, 12))
    inputs = [
        random.standard_normal((430, 12)) + (4 + 3 * each) * centres[labels]
        for each in range(members)
    ]
    return np.stack(inputs), labels


def assert_equal_weights(network, reference, tolerance):
    theirs = [
        *(each.T for each in reference.coefs_),
        *(each[None] for each in reference.intercepts_),
    ]
    for mine, expected in zip(network.parameters, theirs, strict=True):
        np.testing.assert_allclose(mine, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_twin_equals_scikit_learn_in_float64(classes):
    inputs, labels = make_data(classes, members=3)
    networks = mlp.train(torch.tensor(inputs), torch.tensor(labels), seed=42)
    unseen = np.random.default_rng(1).standard_normal(inputs.shape)
    assert len({each.epochs for each in networks}) > 1
    for member, features in enumerate(inputs):
        reference = MLPClassifier((200,), max_iter=1000, random_state=42).fit(features, labels)
        assert networks[member].epochs == reference.n_iter_
        assert_equal_weights(networks[member], reference, 1e-11)
        found = networks[member].predict(unseen[member])
        np.testing.assert_array_equal(found.values, reference.predict(unseen[member]))
        np.testing.assert_allclose(found.probabilities, reference.predict_proba(unseen[member]))


def test_the_float32_kernels_follow_scikit_learn():
    inputs, labels = make_data(classes=2, members=1)
    inputs = inputs.astype(np.float32)
    [network] = mlp.train(torch.tensor(inputs), torch.tensor(labels), seed=7)
    reference = MLPClassifier((200,), max_iter=1000, random_state=7).fit(inputs[0], labels)
    assert network.epochs == reference.n_iter_
    assert_equal_weights(network, reference, 1e-3)


def test_ctrl_c_ends_a_running_fit(monkeypatch):
    monkeypatch.setattr(mlp, "PATIENCE", 10**6)
    outcomes = []

    def fit(seed):
        time.sleep(0.05)  # Until the main thread waits.
        signal.pthread_kill(main_thread().ident, signal.SIGINT)
        try:
            outcomes.append(mlp.train(torch.ones(1, 50, 4), torch.arange(50) % 2, seed, 20_000))
        except Abandoned:
            outcomes.append("abandoned")

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.siginterrupt(signal.SIGINT, False)  # As importing polars leaves it.
    try:
        with pytest.raises(KeyboardInterrupt), lanes(torch.device("cpu")) as pool:
            list(map_ahead(pool, fit, [0], 1))
    finally:
        signal.signal(signal.SIGINT, before)
    assert outcomes == ["abandoned"]
