"""Learned poolings, against SpeechBrain and against plain loops."""

from copy import deepcopy
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import polars as pl
import pytest
import torch

from benchmarks.harness import timed_alone
from benchmarks.pooling import largest_difference
from embstore.probes.estimators.attentive import batch, sequences
from embstore.probes.estimators.attentive.attention import AttentiveStatistics
from embstore.probes.estimators.attentive.batch import Batch, global_context
from embstore.probes.estimators.attentive.sequences import Excerpt, Sequences, read_sequences
from embstore.probes.estimators.attentive.training import LearnedPooling
from embstore.probes.estimators.contract import Examples
from embstore.probes.recipes.learned_pooling import KINDS, Pooling, Training, middle_of
from embstore.schemas.tables import UTTERANCES
from embstore.store.read.array import HiddenArray
from tests.support.stores import random_states, write_store

CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.mark.skipif(not find_spec("speechbrain"), reason="pip install --no-deps speechbrain")
def test_the_pooling_equals_speechbrains():
    assert timed_alone(largest_difference, 768, 64, 150).result < 1e-5


def plain_pooling(module, tokens):
    """Sequence by sequence, by autograd, with no padding anywhere."""
    joined = [torch.cat([x, global_context(x).expand(len(x), -1)], dim=1) for x in tokens]
    weight = torch.cat([module.local, module.context], dim=1)
    hidden = module.norm((torch.cat(joined) @ weight.T + module.bias).relu()).tanh()
    pooled, attention = [], []
    for x, own in zip(tokens, hidden.split([len(x) for x in tokens]), strict=True):
        weights = (own @ module.scores.T).softmax(dim=0)
        mean = (weights * x).sum(dim=0)
        spread = (weights * (x - mean) ** 2).sum(dim=0).clamp(1e-12).sqrt()
        pooled.append(torch.cat([mean, spread]))
        attention.append(weights.mean(dim=1))
    return torch.stack(pooled), torch.cat(attention)


@pytest.mark.parametrize(("dtype", "error"), [(torch.float64, 1e-9), (torch.float32, 2e-4)])
@pytest.mark.parametrize("channels", [1, 16])
def test_padding_reaches_no_value_gradient_or_statistic(monkeypatch, channels, dtype, error):
    monkeypatch.setitem(batch._BLOCK_VALUES, "cpu", 2000)
    random = torch.Generator().manual_seed(0)
    tokens = [torch.randn(n, 20, generator=random, dtype=dtype) + 1 for n in (1, 3, 17, 33, 35, 67)]
    ours = AttentiveStatistics(20, channels, random).to(dtype)
    ours.bias.data += 1
    plain, direction = deepcopy(ours), torch.randn(6, 40, generator=random, dtype=dtype)
    padded = Batch.of(tokens, torch.stack([global_context(each) for each in tokens]))
    assert len(padded.blocks) > 1
    assert padded.real is not None

    def facts(module, pooled):
        (pooled * direction).sum().backward()
        return [pooled, *(each.grad for each in module.parameters()), *module.buffers()]

    expected = facts(plain, plain_pooling(plain, tokens)[0])
    torch.testing.assert_close(facts(ours, ours(padded)), expected, atol=error, rtol=error)
    torch.testing.assert_close(
        ours.eval().attention(padded), plain_pooling(plain.eval(), tokens)[1]
    )


TIME = LearnedPooling(Pooling("time", 5), Training(learning_rate=0.01, patience=3))


@pytest.fixture(scope="module")
def examples():
    """The label is noisy enough for training to overfit."""
    random = np.random.default_rng(0)
    kept = Sequences(random.integers(1, 50, 80), 8, CPU)
    for token, length in enumerate(kept.lengths):
        kept[token] = torch.tensor(random.standard_normal((length, 8)) + random.standard_normal(8))
    labels = 50 + 10 * (kept.context[:, 0].double().numpy() + random.standard_normal(80))
    train, held = (Excerpt(lambda: kept, each) for each in np.split(np.arange(80), [50]))
    return Examples(train, labels[:50], train.tokens, development=(held, labels[50:]))


def test_a_prediction_does_not_depend_on_its_batch(examples):
    fitted, held = TIME.fit(examples), examples.development[0]
    together = fitted.predict(held).values
    for places in ([7], [29, 0, 7]):
        apart = fitted.predict(replace(held, tokens=held.tokens[places])).values
        np.testing.assert_allclose(apart, together[places], rtol=1e-6)


def test_a_pooling_does_not_depend_on_those_trained_beside_it(examples):
    wider, held = replace(TIME, pooling=Pooling("time", 64)), examples.development[0]
    _, together = LearnedPooling.fit_together([(wider, examples), (TIME, examples)])
    assert (together.predict(held).values == TIME.fit(examples).predict(held).values).all()


def test_training_waits_out_its_patience_and_restores_the_best_weights(examples):
    fitted, (held, labels) = TIME.fit(examples), examples.development
    predicted, loss = fitted.predict(held).values, fitted.model.development_loss
    assert np.mean((predicted - labels) ** 2) == pytest.approx(loss * examples.labels.var(), 1e-5)
    for epochs_since, converged in [(0, False), (2, False), (3, True)]:
        cap = {"max_epochs": fitted.model.best_epoch + epochs_since}
        capped = replace(TIME, training=TIME.training.model_copy(update=cap)).fit(examples)
        assert (capped.predict(held).values == predicted).all()
        assert capped.model.converged == converged


@pytest.mark.parametrize(
    ("memory", "precision", "window"),
    [(2**30, "float16", "utterance"), (0, "float16", "utterance:25-75%"), (0, "int8", "utterance")],
)
def test_one_pass_gives_every_reduction(tmp_path, monkeypatch, memory, precision, window):
    rows = [(f"u{n}", f"u{n}", "s", 0.0, end) for n, end in enumerate([3.1, 0.03, 1.0, 2.0])]
    tables = {"utterances": pl.DataFrame(rows, UTTERANCES, orient="row")}
    states = random_states(tables["utterances"], layers=5)
    for part in (slice(0, 3), slice(3, 5)):
        own = {name: values[:, part] for name, values in states.items()}
        store = write_store(tmp_path / "s", tables, own, layers=range(5)[part], precision=precision)
    tokens, layers = pl.DataFrame({"utterance": ["u3", "u0", "u1", "u2"]}), [1, 2, 3, 4]
    selection = store.select("made-up", tokens, window, layers=layers)
    frames = store.pool("made-up", tokens, window, layers=layers, statistic="frames").compute()

    monkeypatch.setattr(sequences, "MEMORY_BYTES", memory)
    monkeypatch.setattr(sequences, "_SLAB_BYTES", 2000)
    read, counts = HiddenArray.read, []
    monkeypatch.setattr(HiddenArray, "read", lambda *a: counts.extend(a[2]) or read(*a))
    reductions = {kind.reduction for kind in KINDS.values()}
    kept = read_sequences(selection, reductions, CPU, tmp_path / "scratch")
    assert sum(counts) == len(selection.placements) * frames["frames"].sum()
    for token, count in enumerate(frames["frames"].values):
        x = frames.values[token, :, :count]
        step = 1 if count <= 32 else 2 if count <= 64 else 4 if count <= 128 else 8
        expected = {
            "mean": x.mean(axis=(0, 1))[None],
            "middle": x[1].mean(axis=0)[None],
            "layers": x.mean(axis=1),
            "frames": x.mean(axis=0),
            "middle frames": x[1],
            "steps": np.vstack([x[:, k : k + step].mean(1) for k in range(0, count, step)]),
        }
        for name in reductions:
            np.testing.assert_allclose(kept[name][token], expected[name], atol=2e-3)
    del kept
    assert list((tmp_path / "scratch").iterdir()) == []


def test_the_middle_of_24_layers_is_the_papers():
    assert middle_of(range(1, 25)) == 12
