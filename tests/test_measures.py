from collections import defaultdict
from itertools import product

import numpy as np
import pytest
import scipy.linalg
from sklearn.metrics.pairwise import cosine_distances

from embstore import InputError
from embstore.probes.analysis.measures import abx, cca, cka, mutual_information
from embstore.probes.analysis.measures.layer_vectors import Layers


def layers_of(*vectors, labels=None, speakers=None):
    vectors = [each.astype(np.float32) for each in vectors]
    return Layers(vectors, vectors, labels, speakers, seed=0)


@pytest.fixture
def related():
    random = np.random.default_rng(0)
    first = random.standard_normal((200, 6)) * np.arange(1, 7) + 3
    return first, first[:, :4] @ random.standard_normal((4, 9)) + 3 * random.standard_normal(
        (200, 9)
    )


def test_cka_equals_the_normalised_hsic_of_centred_kernels(related):
    centring = np.eye(200) - 1 / 200
    k, l = (centring @ each @ each.T @ centring for each in related)  # noqa: E741
    expected = np.trace(k @ l) / np.sqrt(np.trace(k @ k) * np.trace(l @ l))
    np.testing.assert_allclose(
        cka.measure(layers_of(*related)), [[1, expected], [expected, 1]], rtol=1e-5
    )


def test_cca_equals_the_generalised_eigenproblem(related):
    x, y = (each - each.mean(0) for each in related)
    squares, directions = scipy.linalg.eigh(x.T @ y @ np.linalg.solve(y.T @ y, y.T @ x), x.T @ x)
    weights = np.abs((x @ directions).T @ x).sum(1)
    expected = weights @ np.sqrt(squares) / weights.sum()
    np.testing.assert_allclose(cca.measure(layers_of(*related))[0], [1, expected], rtol=1e-5)


def test_cca_does_not_call_wide_unrelated_layers_the_same():
    first, second = np.random.default_rng(0).standard_normal((2, 300, 768))
    assert cca.measure(layers_of(first, second))[0, 1] == pytest.approx(0.27, abs=0.03)
    with pytest.raises(InputError, match="20 tokens, and has 15"):
        cca.measure(layers_of(first[:15]))


def test_mutual_information_is_that_of_two_gaussians():
    x, noise = np.random.default_rng(0).standard_normal((2, 3000, 1))
    information = mutual_information.measure(layers_of(x, 0.8 * x + 0.6 * noise, noise))
    np.testing.assert_allclose(information[0, 1:], [-0.5 * np.log(1 - 0.8**2), 0], atol=0.03)


@pytest.mark.parametrize("seed", range(3))
def test_abx_equals_a_loop_over_every_triple(seed):
    random = np.random.default_rng(seed)
    labels, speakers = random.integers(3, size=30), random.integers(4, size=30)
    vectors = (random.standard_normal((30, 3)) + np.eye(3)[labels]).astype(np.float32)
    vectors[1:4] = vectors[0]  # For ties.
    distance = cosine_distances(vectors.astype(np.float64)).round(9)
    cells = defaultdict(lambda: defaultdict(list))
    for a, b, x in product(range(30), repeat=3):
        if a != x and labels[a] == labels[x] != labels[b] and speakers[a] == speakers[b]:
            pair = speakers[a] != speakers[x], labels[a], labels[b]
            cells[pair][speakers[a], speakers[x]].append(
                (1 + np.sign(distance[x, b] - distance[x, a])) / 2
            )
    by_pair = {
        pair: np.mean([np.mean(each) for each in cell.values()]) for pair, cell in cells.items()
    }
    expected = [
        np.mean([v for pair, v in by_pair.items() if pair[0] == across]) for across in (0, 1)
    ]
    np.testing.assert_allclose(
        abx.measure(layers_of(vectors, labels=labels, speakers=speakers))[0], expected
    )
