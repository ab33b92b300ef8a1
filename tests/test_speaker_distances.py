"""`embstore distance`, against plain loops and on speakers with planted accents."""

from itertools import permutations
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.stats import pearsonr

import embstore
from embstore import InputError
from embstore.probes.distances.correlation import correlations
from tests.support.distances import plain_distances
from tests.support.planted import cluster_corpus, plant
from tests.support.shared_store import corpus, plain_windows, write_shared_store
from tests.support.stores import random_states, write_store

REFERENCE = "speaker < 'voice04'"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    write_shared_store(root := tmp_path_factory.mktemp("speakers") / "store")
    return root


@pytest.mark.parametrize("metric, voices", [("dtw", 4), ("cosine", 4), ("euclidean", 1)])
def test_distances_equal_a_plain_loop_without_the_speakers_own_tokens(store, metric, voices):
    tokens = corpus()[0]["phones"].filter(pl.col("label").str.ends_with("1"))[::5]
    reference = f"speaker < 'voice0{voices}'"
    found = embstore.distance(store, tokens, "label", reference, layers=1, metric=metric).tables
    named, frames = embstore.find_tokens(store, tokens), [w[:, 1] for w in plain_windows(tokens)]
    plain, speakers = plain_distances(frames, frames, metric), named["speaker"].to_numpy()
    scored = found["distances"].drop_nulls()
    assert scored.height > 15
    for token, distance, expected in scored.select("token", "distance", "expected").rows():
        row = named["token"].index_of(token)
        same = (named["label"] == named["label"][row]).to_numpy() & (speakers != speakers[row])
        said = {name: same & (speakers == name) for name in set(speakers[same])}
        references = [name for name in said if name < f"voice0{voices}"]
        assert distance == pytest.approx(np.mean([plain[row, said[r]].mean() for r in references]))
        pairs = permutations(references, 2)
        if voices == 1:
            pairs = [(name, "voice00") for name in said if name != "voice00"]
        assert expected == pytest.approx(
            np.mean([plain[said[a]][:, said[b]].mean() for a, b in pairs])
        )
    sums = scored.filter(speaker="voice05").sum()
    relative = found["speakers"].filter(speaker="voice05")["relative"].item()
    assert relative == pytest.approx((sums["distance"] / sums["expected"]).item())


def test_speakers_who_said_different_words_stay_comparable(cli):
    """Learners have accents of three sizes, and half are heard only in a word that varies more."""
    made = cluster_corpus(speakers=16, utterances=4, words=["hand", "test"])
    states = random_states(made.utterances, features=32)
    number = pl.col("speaker").str.slice(1).cast(int)
    made.utterances = made.utterances.with_columns(accent=pl.when(number >= 4).then(number % 3))
    words = made.words.join(made.utterances.select("utterance", "accent"), "utterance")
    random = np.random.default_rng(1)

    def effect(token):
        spread = {"hand": 3, "test": 15}.get(token["label"], 0)
        return spread * (random.standard_normal(32) + (token["accent"] or 0))

    plant(states, words, 2, effect, "start", "end")
    write_store(Path("store"), vars(made), states, "encoder")
    write_store(Path("store"), vars(made), random_states(made.utterances, layers=1), "mfcc")
    where = "word IN ('hand', 'test') AND (accent IS NULL OR (word = 'hand') = (region = 'north'))"
    asked = ["--tokens", "words", "--match", "word", "--reference", "accent IS NULL"]
    asked += ["--where", where, "--metric", "euclidean", "--model", "encoder", "--label", "accent"]
    assert "in layer 2, the strongest of 2" in cli("distance", *asked, "--out", "out").stdout
    results = embstore.load_results("out")
    learners = results.tables["speakers"].filter(layer=2, reference=False)
    assert learners["distance"].max() > 5 * learners["distance"].min()
    expected = np.sqrt(1 + learners["rating"].to_numpy() ** 2 / 2)
    np.testing.assert_allclose(learners["relative"], expected, rtol=0.1)
    rated, plain = (
        results.tables["correlations"],
        pearsonr(learners["relative"], learners["rating"]),
    )
    ours = rated.filter(layer=2).row(0, named=True)
    assert [ours[key] for key in ("r", "low", "high")] == pytest.approx(
        [plain[0], *plain.confidence_interval()]
    )
    assert ours["difference"] == pytest.approx(ours["r"] - rated.filter(model="mfcc")["r"].item())
    assert results.figures == ["distance"]


def test_the_interval_of_a_difference_covers_the_truth():
    random, covered = np.random.default_rng(0), 0
    for _ in range(200):
        rating, *values = random.multivariate_normal(
            [0] * 3, [[1, 0.7, 0.4], [0.7, 1, 0.7], [0.4, 0.7, 1]], 30
        ).T
        speakers = pl.concat(
            pl.DataFrame(
                {
                    "model": model,
                    "layer": 0,
                    "speaker": range(30),
                    "relative": own,
                    "rating": rating,
                }
            )
            for model, own in zip(("encoder", "mfcc"), values, strict=True)
        )
        *_, low, high = correlations(speakers, "mfcc").row(0)
        covered += low < 0.3 < high
    assert 182 <= covered <= 197


@pytest.mark.parametrize(
    "match, reference, keys, message",
    [
        ("lemma", REFERENCE, {}, "has no column lemma"),
        ("word", "speaker = 'nobody'", {}, "None of the 192 tokens has speaker = 'nobody'"),
        ("token", REFERENCE, {}, "No token shares its token with two reference speakers"),
        ("word", REFERENCE, {"label": "word"}, "not a number"),
        ("word", "speaker < 'voice09'", {"label": "word_end"}, "needs 5 speakers .* there are 3"),
    ],
)
def test_a_question_that_cannot_be_answered_says_why(store, match, reference, keys, message):
    with pytest.raises(InputError, match=message):
        embstore.distance(store, "words", match, reference, **keys)


def test_namesakes_of_two_corpora_are_not_held_against_each_other(store, monkeypatch):
    one_person = embstore.find_tokens(store, "words")["speaker"].replace("voice04", "voice00")
    namesakes = {"voice00": "00", "voice04": "00"}
    monkeypatch.setattr("embstore.probes.design.studied_corpus._namesakes", lambda _: namesakes)
    found = embstore.distance(store, "words", "word", REFERENCE, layers=1, metric="cosine").tables
    most = dict(found["distances"].group_by("speaker").agg(pl.max("reference_speakers")).rows())
    assert most["voice00"] == most["voice04"] == most["voice05"] - 1
    token = found["tokens"].filter(speaker="voice00")["token"][0]
    near = embstore.similar(store, "words", token, top=1000, other_speakers=True)
    assert near.height == (one_person != "voice00").sum()
    both = "speaker IN ('voice00', 'voice04')"
    scores = embstore.measure(store, "abx", "phones", layers=1, where=both).tables["measure_abx"]
    assert scores["abx"].is_null().to_list() == [False, True]  # Within speakers, and across.
