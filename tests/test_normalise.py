"""`--normalise speaker`, on a store whose speakers differ far more than its classes."""

from pathlib import Path

import polars as pl
import pytest
from scipy.stats import zscore
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import embstore
from tests.support.planted import cluster_corpus, plant, signature
from tests.support.stores import random_states, write_store

PROBE = ("probe", "--window", "C1", "--folds", 2, "--out", "out")


@pytest.fixture
def store():
    corpus = cluster_corpus(speakers=6, utterances=8)
    states = random_states(corpus.utterances, layers=2)
    tokens = embstore.find_tokens(corpus, "ccr")
    plant(states, tokens, 1, signature("speaker", 8, size=30))
    plant(states, tokens, 1, lambda token: token["reduced"])
    return write_store(Path("store"), vars(corpus), states)


def predictions():
    rows = pl.read_parquet("out/predictions.parquet").filter(model="made-up")
    return rows.with_columns(right=pl.col("label") == pl.col("predicted"))


def test_it_equals_z_scores_by_speaker_and_uncovers_the_cue(cli, store):
    cli(*PROBE, "--classifier", "logistic")
    assert predictions()["right"].mean() < 0.7
    cli(*PROBE, "--classifier", "logistic", "--normalise", "speaker")
    rows = predictions().join(embstore.find_tokens(store, "ccr"), on="token").sort("token")
    assert rows["right"].mean() > 0.95
    vectors = store.pool("made-up", rows, "C1").sel(layer=1).values
    for speaker in set(rows["speaker"]):
        own = (rows["speaker"] == speaker).to_numpy()
        vectors[own] = zscore(vectors[own])
    test = (rows["fold"] == 1).to_numpy()
    model = make_pipeline(StandardScaler(), LogisticRegression())
    model.fit(vectors[~test], rows["reduced"].filter(~test))
    assert model.predict(vectors[test]).tolist() == rows["predicted"].filter(test).to_list()


def test_a_kernel_method_is_shown_the_normalised_vectors_too(cli, store):
    cli(*PROBE, "--classifier", "svm", "--normalise", "speaker")
    assert predictions()["right"].mean() > 0.95
