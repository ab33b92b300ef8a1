"""A label that depends on one thing alone is exposed as such, without being asked."""

from pathlib import Path

import polars as pl
import pytest

import embstore
from tests.support.planted import cluster_corpus, plant, signature
from tests.support.stores import random_states, write_store

FEATURES = 64


@pytest.fixture
def probe(cli):
    def run(reduces, effect):
        corpus = cluster_corpus(speakers=40, utterances=2, reduces=reduces)
        states = random_states(corpus.utterances, layers=2, features=FEATURES)
        plant(states, embstore.find_tokens(corpus, "ccr"), 1, effect)
        write_store(Path("store"), vars(corpus), states)
        output = cli("probe", "--window", "C1", "--classifier", "logistic", "--out", "out").stdout
        scores = pl.read_csv("out/scores.csv").group_by("model").agg(pl.col("accuracy").mean())
        return output, dict(scores.rows())

    return run


def test_a_label_of_the_speaker(probe):
    output, scores = probe(lambda speaker, *_: speaker % 2, signature("speaker", FEATURES))
    assert scores["made-up"] < 0.65
    assert "never varies within a speaker" in output
    assert "not shown to beat majority class" in output


def test_a_label_of_the_word(probe):
    output, scores = probe(lambda _, word, *rest: ord(word[0]) % 2, signature("word", FEATURES))
    assert min(scores["made-up"], scores["word alone"]) > 0.9
    assert scores["duration alone"] < 0.6
    assert "a probe can answer by knowing the word" in output
    assert "not shown to beat word alone:" in output


def test_a_label_of_the_duration(probe):
    output, scores = probe(
        lambda speaker, word, seconds, random: seconds < 0.115,
        lambda token: 10 * (token["C1_end"] - token["C1_start"]),
    )
    assert scores["duration alone"] >= scores["made-up"] > 0.8
    assert scores["word alone"] < 0.6
    assert "not shown to beat duration alone:" in output
