"""Distances between tokens, their nearest neighbours, and their projection."""

import numba
import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors

import embstore
from embstore import InputError
from embstore.compute.compiled import compiled
from embstore.probes.distances.neighbours import nearest
from embstore.probes.distances.projection import project
from embstore.store.read import compared, distances
from embstore.store.read.distances import Points, pooled_distances
from tests.support.distances import plain_distances
from tests.support.shared_store import MODEL, plain_windows, vowels, write_shared_store

METRICS = ["cosine", "euclidean", "dtw"]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    write_shared_store(root := tmp_path_factory.mktemp("distances") / "store")
    return embstore.open(root)


def points_of(tokens, metric, beside=None):
    if metric != "dtw":
        return Points.of(np.array([each.mean(0) for each in tokens]), metric, beside=beside)
    return Points.of(np.vstack(tokens), metric, np.array([*map(len, tokens)]), beside=beside)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("read_bytes", [1, 2**28])
def test_a_stores_distances_equal_a_plain_loop(store, metric, read_bytes, monkeypatch):
    monkeypatch.setattr(compared, "_READ_BYTES", read_bytes)
    a, b = vowels().sample(5, seed=0, shuffle=True), vowels().head(7)
    for other in (a, b):
        found = store.distances(MODEL, a, other, window="token", layers=[0, 2], metric=metric)
        assert found.dims == ("layer", "a", "b") and found["layer"].values.tolist() == [0, 2]
        assert (
            found["b"].values.tolist() == store.pool(MODEL, other, "token")["token"].values.tolist()
        )
        for layer in (0, 2):
            windows = ([w[:, layer] for w in plain_windows(each)] for each in (a, other))
            expected = plain_distances(*windows, metric)
            np.testing.assert_allclose(found.sel(layer=layer), expected, atol=1e-6)
    assert store.distances(MODEL, a, b.clear(), "token", metric=metric).shape == (3, 5, 0)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("features, shared", [(2, 0), (768, 0), (768, 100)])
def test_they_stay_exact_in_blocks_and_where_frames_are_alike(
    metric, features, shared, monkeypatch
):
    monkeypatch.setattr(distances, "_BLOCK_VECTORS", 8)
    random = np.random.default_rng(0)
    frames = (random.standard_normal((40, features)) + shared).astype(np.float32)
    frames[20:30] = frames[:10] * np.float32(1.0001) + np.float32(1e-4)
    tokens = [frames[start : start + random.integers(1, 9)] for start in range(0, 32, 2)]
    expected, points = plain_distances(tokens, tokens, metric), points_of(tokens, metric)
    tolerance = {"atol": 1e-4, "rtol": 1e-5} if metric == "euclidean" else {"atol": 1e-6}
    np.testing.assert_allclose(points.to(points), expected, **tolerance)
    some = points_of(tokens[3:], metric, points)
    np.testing.assert_allclose(some.to(points), expected[3:], **tolerance)
    assert not points.to(points).diagonal().any()


def test_undefined_frames_are_skipped_and_zeros_have_no_direction():
    gap, right, up = [np.nan, 1], [1, 0], [0, 1]
    points = points_of([np.array(each) for each in ([right, gap], [gap], [gap, up, up])], "dtw")
    nan = np.nan
    np.testing.assert_allclose(points.to(points), [[0, nan, 0.5], [nan] * 3, [0.5, nan, 0]], 1e-6)
    assert points.defined.tolist() == [True, False, True]
    vectors = np.array([right, [0, 0], gap])
    np.testing.assert_allclose(pooled_distances(vectors[:1], vectors), [[0, 1, nan]], atol=1e-7)


@pytest.mark.parametrize(
    "limit, metric, message",
    [
        ("MAX_DISTANCES", "cosine", "3 × 4 × 4 distances are more than the 2"),
        ("MAX_WARPED_FRAMES", "dtw", "at most 2 frames, and that of .*@"),
        ("MAX_DISTANCES", "manhattan", 'no metric "manhattan"'),
    ],
)
def test_what_is_too_large_or_unknown_is_refused(store, limit, metric, message, monkeypatch):
    monkeypatch.setattr(compared, limit, 2)
    with pytest.raises(InputError, match=message):
        store.distances(MODEL, vowels()[:4], vowels()[:4], "token", metric=metric)


def test_a_loop_compiles_where_nothing_can_be_written(monkeypatch):
    monkeypatch.setattr(numba.core.caching.CacheImpl, "_locator_classes", [])
    assert compiled(lambda number: number + 1)(1) == 2


@pytest.mark.parametrize("metric", METRICS[:2])
def test_neighbours_are_scikit_learns(metric):
    vectors = np.random.default_rng(0).standard_normal((5000, 70), np.float32)
    allowed = np.arange(5000) % 3 > 0
    rows, found = nearest(vectors[:4], vectors, 10, metric, allowed)
    expected, places = (
        NearestNeighbors(metric=metric).fit(vectors[allowed]).kneighbors(vectors[:4], 10)
    )
    np.testing.assert_array_equal(rows, np.flatnonzero(allowed)[places])
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


def test_equal_neighbours_keep_their_order_and_undefined_ones_come_last():
    vectors = np.array([[np.nan, 0], [0, 1], [1, 0], [0, 2]], np.float32)
    rows, found = nearest(vectors[1:2], vectors)
    assert rows.tolist() == [[1, 3, 2, 0]] and found.tolist() == [[0, 0, 1, np.inf]]


def test_the_projection_is_scikit_learns():
    vectors = np.random.default_rng(0).standard_normal((5000, 9)) * np.arange(1, 10) + 50
    vectors[0, 3] = np.nan
    points, shares = project(vectors.astype(np.float32))
    expected = PCA(2)
    np.testing.assert_allclose(points[1:], expected.fit_transform(vectors[1:]), atol=1e-3)
    np.testing.assert_allclose(shares, expected.explained_variance_ratio_, rtol=1e-5)
    assert np.isnan(points[0]).all()
    assert project(np.array([[1], [3]], np.float32)).points.tolist() == [[-1, 0], [1, 0]]
