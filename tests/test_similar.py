"""`embstore similar`, against plain loops."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import embstore
from embstore import InputError
from embstore.probes.distances import similar
from tests.support.distances import plain_distances
from tests.support.shared_store import plain_windows, vowels, write_shared_store


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    write_shared_store(root := tmp_path_factory.mktemp("similar") / "store")
    return root


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "dtw"])
@pytest.mark.parametrize("other_speakers", [False, True])
def test_the_nearest_are_those_of_a_plain_loop(store, metric, other_speakers, monkeypatch):
    monkeypatch.setattr(similar, "_BATCH_VALUES", 1000)
    tokens = vowels().sample(80, seed=0, shuffle=True).with_columns(rank=pl.row_index())
    named = embstore.find_tokens(store, tokens)
    to, asked = named["token"][:2], {"metric": metric, "other_speakers": other_speakers}
    found = embstore.similar(store, tokens, to, layers="0,2", top=30, where="rank > 0", **asked)
    apart = named["speaker" if other_speakers else "token"].to_numpy()
    for query, layer in np.ndindex(2, 2):
        frames = [each[:, 2 * layer] for each in plain_windows(tokens)]
        (distances,) = plain_distances([frames[query]], frames, metric)
        rows = [row for row in distances.argsort() if row and apart[row] != apart[query]][:30]
        own = found.filter(to=to[query], layer=2 * layer)
        assert own["own_rank"].to_list() == rows and own["rank"].to_list() == list(range(1, 31))
        np.testing.assert_allclose(own["distance"], distances[rows], atol=1e-6)


def test_the_command_prints_or_writes_what_the_function_returns(cli, store):
    to = embstore.find_tokens(store, "words")["token"][0]
    found = embstore.similar(store, "words", to, top=3)
    command = ["similar", "--store", store, "--tokens", "words", "--to", to, "--top", 3]
    lines = cli(*command).stdout.splitlines()
    assert [line.split()[0] for line in lines[-3:]] == found["token"].to_list()
    assert lines[-4].split() == "token speaker word word_start word_end distance".split()
    cli(*command, "--out", "near.parquet")
    assert pl.read_parquet("near.parquet").equals(found)
    Path("mine.csv").write_text("my own")
    cli(*command, "--out", "mine.csv", status=1)
    assert Path("mine.csv").read_text() == "my own"


def test_an_unknown_token_is_refused_with_examples(store):
    with pytest.raises(InputError, match=r"none named test\. They are named like .*@"):
        embstore.similar(store, "words", "test")
