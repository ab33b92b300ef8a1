"""ABX against a loop over every triple."""

import numpy as np
import polars as pl
import pytest

from embstore import InputError
from embstore.probes.distances import abx
from embstore.probes.distances.abx import Triples
from embstore.store.read.distances import Points
from tests.support.distances import plain_abx, plain_distances

CONDITIONS = [
    ([], []),
    (["speaker"], []),
    (["context", "speaker"], []),
    ([], ["speaker"]),
    (["context"], ["speaker"]),
    ([], ["speaker", "context"]),
]


def made_up(count, phones=4, speakers=3):
    random = np.random.default_rng(count)
    sizes = {"phone": phones, "speaker": speakers, "context": 3}
    tokens = pl.DataFrame({name: random.integers(size, size=count) for name, size in sizes.items()})
    frames = [
        (random.standard_normal((random.integers(1, 4), 4)) + np.eye(4)[phone]).astype(np.float32)
        for phone in tokens["phone"]
    ]
    frames[1:6] = frames[:1] * 5  # For ties.
    return tokens, frames


def scores(triples, frames):
    chosen = [frames[row] for row in triples.rows]
    points = Points.of(np.vstack(chosen), "dtw", np.array([*map(len, chosen)]))
    return {(a, b): score for a, b, score in triples.score(points).rows()}


@pytest.fixture(scope="module")
def sample():
    tokens, frames = made_up(45)
    return tokens, frames, plain_distances(frames, frames, "dtw").round(7)


@pytest.mark.parametrize("by, across", CONDITIONS)
@pytest.mark.parametrize("tile, distances", [(256, 2**25), (4, 2**25), (4, 30)])
def test_abx_equals_a_loop_over_every_triple(sample, by, across, tile, distances, monkeypatch):
    tokens, frames, plain = sample
    monkeypatch.setattr(abx, "_PACKED_TOKENS", tile)
    monkeypatch.setattr(abx, "_TILE_TOKENS", tile)
    monkeypatch.setattr(abx, "_TILE_DISTANCES", distances)
    expected = plain_abx(plain, tokens, "phone", by, across)
    assert expected
    assert scores(Triples(tokens, "phone", by, across), frames) == pytest.approx(expected)


def test_large_cells_are_counted_by_sorting():
    random = np.random.default_rng(0)
    values, phones = random.integers(40, size=300).astype(np.float32), np.arange(300) % 2
    triples = Triples(pl.DataFrame({"phone": phones}), "phone")
    found = triples.score(Points.of(values[triples.rows, None], "euclidean"))
    for phone, _, score in found.rows():
        own, other = values[phones == phone], values[phones != phone]
        signs = np.sign(abs(own[:, None, None] - other) - abs(own[:, None] - own)[..., None])
        assert score == pytest.approx((1 + signs[~np.eye(150, dtype=bool)].mean()) / 2)
    assert found.height == 2


def test_a_cap_draws_the_same_tokens_for_a_seed(sample):
    tokens, frames, plain = sample
    drawn = [Triples(tokens, "phone", ["speaker"], cap=2, seed=seed) for seed in (1, 1, 2)]
    rows = drawn[0].rows
    assert rows.tolist() == drawn[1].rows.tolist() != drawn[2].rows.tolist()
    assert tokens[rows].group_by("phone", "speaker").len()["len"].max() == 2
    expected = plain_abx(plain[np.ix_(rows, rows)], tokens[rows], "phone", ["speaker"])
    assert scores(drawn[0], frames) == pytest.approx(expected)


def test_a_cap_on_speakers_of_x_takes_so_many_and_needs_no_other_distances(monkeypatch):
    tokens, frames = made_up(200, speakers=8)

    def capped(most, tile):
        monkeypatch.setattr(abx, "_PACKED_TOKENS", tile)
        return scores(Triples(tokens, "phone", across=["speaker"], cap_across=most), frames)

    assert capped(2, 4) == pytest.approx(capped(2, 1000))
    assert capped(7, 4) == pytest.approx(capped(None, 4))
    assert capped(6, 4) != pytest.approx(capped(None, 4))
    assert capped(2, 4) == pytest.approx(capped(None, 4), abs=0.1)


def test_too_many_cells_are_refused(sample, monkeypatch):
    monkeypatch.setattr(abx, "MAX_CELL_PAIRS", 10)
    with pytest.raises(InputError, match="at most 10 pairs of cells, and these columns give 16"):
        Triples(sample[0], "phone")
