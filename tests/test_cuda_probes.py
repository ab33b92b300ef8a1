"""Probes with a GPU: who gets which fit, shortages of memory, and the same result twice."""

import threading
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from embstore.compute import devices, lanes
from embstore.probes.estimators import gram, mlp
from embstore.probes.estimators.attentive.attention import AttentiveStatistics
from embstore.probes.estimators.attentive.batch import Batch
from embstore.probes.estimators.attentive.sequences import Sequences
from embstore.probes.estimators.contract import Examples
from embstore.probes.estimators.scikit import Scikit
from embstore.probes.fit.fits import Fit, fit_groups, perform
from embstore.schemas.errors import EmbstoreError
from tests.support.tracing import META, Trace

LABELS = np.arange(40) % 2
LAYERS = np.random.default_rng(0).standard_normal((3, 40, 5), np.float32) + 3 * LABELS[:, None]
LAYERS = LAYERS.astype(np.float32)


def fits(estimator, device):
    return {
        f"{estimator.NAME}{number}": Fit(
            estimator, Examples(each, LABELS, LABELS, device=device), each
        )
        for number, each in enumerate(LAYERS)
    }


def test_a_gpu_takes_the_stack_and_each_other_fit_gets_a_core():
    job = fits(mlp.MLP(), "cuda:0") | fits(Scikit.of(LogisticRegression(), {}), "cuda:0")
    made = list(fit_groups(job, lambda share: None))
    assert [(len(each.fits), each.on_gpu) for each in made] == [(3, True), *[(1, False)] * 3]
    assert {fit.examples.device for each in made[1:] for fit in each.fits.values()} == {"cpu"}
    assert [len(each.fits) for each in fit_groups(fits(mlp.MLP(), "cpu"), print)] == [3]


def test_fits_for_the_cores_do_not_wait_for_a_gpus_lanes():
    freed = threading.Event()
    with lanes.fit_workers(META) as (pool, _):
        held = [
            pool.submit(lambda task: freed.wait(10), SimpleNamespace(on_gpu=True)) for _ in "123"
        ]
        pool.submit(lambda task: freed.set(), SimpleNamespace(on_gpu=False))
        assert all(each.result() for each in held)


@pytest.mark.parametrize("room", [1, 0])
def test_a_stack_that_does_not_fit_is_halved(monkeypatch, room):
    train = mlp.train

    def cramped(inputs, *arguments):
        if len(inputs) > room:
            raise torch.OutOfMemoryError
        return train(inputs, *arguments, max_epochs=60)

    monkeypatch.setattr(mlp, "train", cramped)
    (group,) = fit_groups(fits(mlp.MLP(), "cpu:0"), lambda share: None)
    if room:
        alone = [perform([each])[0]["probability"] for each in group.fits.values()]
        np.testing.assert_array_equal([each["probability"] for each in group.run()], alone)
    else:
        with pytest.raises(EmbstoreError, match="--device cpu"):
            group.run()


def test_a_gram_matrix_is_made_here_without_room_or_with_a_cluster(monkeypatch):
    matrix = gram._matrix

    def cramped(vectors, device):
        if device != "cpu":
            raise torch.OutOfMemoryError
        return matrix(vectors, device)

    monkeypatch.setattr(gram, "_matrix", cramped)
    vectors = LAYERS[0].astype(np.float64)
    np.testing.assert_allclose(gram.Gram.of(vectors, "cuda").matrix, vectors @ vectors.T)
    monkeypatch.setattr(devices, "current_client", object)
    assert devices.local_device(torch.device("cuda")).type == "cpu"


def test_a_pooling_step_never_waits_and_sums_in_a_fixed_order():
    lengths = np.array([3, 9, 40])
    sequences = Sequences(lengths, 8, META)
    pool = AttentiveStatistics(8, 4, torch.Generator()).to(META)
    with Trace() as trace:
        sequences[0] = torch.ones(3, 8)
        ((_, batch),) = sequences.batches(np.arange(3), 3)
        pool(batch).sum().backward()
    assert trace.unordered_sums == [lengths.sum()]  # Of real positions, each of which comes once.


@pytest.mark.gpu
def test_a_poolings_gradients_on_a_gpu_repeat_and_equal_the_cpus():
    def gradients(device):
        random = torch.Generator().manual_seed(0)
        tokens = [torch.randn(length, 64, generator=random).half() for length in range(200, 232)]
        pool = AttentiveStatistics(64, 16, random).to(device)
        pool(Batch.of(tokens, torch.randn(32, 128, generator=random).to(device))).sum().backward()
        return torch.cat([each.grad.flatten() for each in pool.parameters()]).cpu()

    first, plain = gradients("cuda"), gradients("cpu")
    assert torch.equal(first, gradients("cuda"))
    assert (first - plain).norm() < 1e-2 * plain.norm()


@pytest.mark.gpu
def test_an_mlp_on_a_gpu_predicts_what_it_does_on_a_cpu():
    (group,) = fit_groups(fits(mlp.MLP(), "cuda:0"), lambda share: None)
    with lanes.fit_workers(torch.device("cuda:0")) as (pool, _):
        outcomes = pool.submit(type(group).run, group).result()
    for outcome, fit in zip(outcomes, fits(mlp.MLP(), "cpu").values(), strict=True):
        np.testing.assert_allclose(
            outcome["probability"], perform([fit])[0]["probability"], atol=0.02
        )
