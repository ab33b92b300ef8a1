"""`embstore probe`, on a made-up store in which layer 2 of C1 alone tells reduced tokens apart."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import embstore
from tests.support.stores import WAV2VEC2_GRID, annotate, random_states, write_store


@pytest.fixture(scope="module")
def planted():
    random = np.random.default_rng(0)
    forms = ["test:T EH1 S T", "test:T EH1 S", "hand:HH AE1 N D", "hand:HH AE1 N"]
    corpus = annotate([(f"s{number % 12}", random.choice(forms, 4)) for number in range(48)])
    states = random_states(corpus.utterances, features=64)
    reduced = embstore.find_tokens(corpus, "ccr").filter("reduced")
    for utterance, start, end in reduced.select("utterance", "C1_start", "C1_end").rows():
        times = WAV2VEC2_GRID.times(0, len(states[utterance]))
        states[utterance][(start <= times) & (times < end), 2] += 2
    return vars(corpus), states


@pytest.fixture
def store(planted):
    return write_store(Path("store"), *planted)


def test_the_planted_layer_is_found_and_the_results_are_written(cli, store):
    output = cli("probe", "--window", "C1:50%", "--out", "out").stdout
    assert all(f"{name} alone" in output for name in ("duration", "word", "following context"))
    scores = pl.read_csv("out/scores.csv").filter(model="made-up")
    assert scores.columns[:7] == [
        "experiment",
        "model",
        "window",
        "layer",
        "fold",
        "n_train",
        "n_test",
    ]
    by_layer = dict(scores.group_by("layer").agg(pl.col("accuracy").mean()).rows())
    assert by_layer[2] > 0.95
    assert 0.35 < by_layer[1] < 0.65

    predictions = pl.read_parquet("out/predictions.parquet")
    assert predictions.group_by("speaker").agg(pl.col("fold").n_unique())["fold"].max() == 1
    record = json.loads(Path("out/run.json").read_text())["experiments"]["ccr-detection"]
    for row in scores.iter_rows(named=True):
        fit = predictions.filter(layer=row["layer"], fold=row["fold"])
        assert (row["n_test"], row["n_train"]) == (fit.height, record["tokens"] - fit.height)
        assert row["accuracy"] == pytest.approx(accuracy_score(fit["label"], fit["predicted"]))
        balanced = balanced_accuracy_score(fit["label"], fit["predicted"])
        assert row["balanced_accuracy"] == pytest.approx(balanced)
    for figure in ("accuracy_by_layer", "confusion"):
        assert Path(f"out/{figure}.png").read_bytes().startswith(b"\x89PNG")


def test_the_number_of_folds_can_be_chosen(cli, store):
    cli("probe", "--window", "CC", "--layers", "1", "--folds", "2", "--out", "out")
    assert pl.read_csv("out/scores.csv")["fold"].n_unique() == 2


def test_predictions_equal_scikit_learns_on_the_same_folds(cli, store):
    cli("probe", "--window", "CC", "--classifier", "logistic", "--layers", "1", "--out", "out")
    rows = (
        pl.read_parquet("out/predictions.parquet")
        .filter(model="made-up")
        .join(embstore.find_tokens(store, "ccr"), on="token")
        .sort("token")
    )
    vectors = store.pool("made-up", rows, "CC").sel(layer=1).values
    for fold in range(1, 5):
        test = (rows["fold"] == fold).to_numpy()
        model = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
        model.fit(vectors[~test], rows["reduced"].filter(~test))
        assert model.predict(vectors[test]).tolist() == rows["predicted"].filter(test).to_list()


@pytest.mark.usefixtures("empty_figures")
def test_a_seed_gives_one_result_on_threads_and_on_processes(cli, store, monkeypatch):
    def run(folder, *options):
        cli("probe", "--window", "CC", "--layers", "1", *options)
        return pl.read_parquet(f"results/{folder}/predictions.parquet")

    first = run("ccr-detection")
    assert not run("ccr-detection-2", "--seed", "1").equals(first)
    monkeypatch.setattr("embstore.compute.lanes._MAX_CPU_LANES", 1)
    monkeypatch.setattr("embstore.compute.lanes.cores", lambda: 2)
    shutil.rmtree("results/.fits")
    assert run("ccr-detection-3").equals(first)


def test_any_column_of_a_sheet_can_be_the_label(cli, store):
    tokens = embstore.find_tokens(store, "ccr")
    form = pl.when("reduced").then(pl.lit("short")).otherwise(pl.lit("full"))
    sheet = tokens.select(recording="utterance", start="C1_start", end="C1_end", form=form)
    sheet.write_csv("sheet.csv")
    options = ["--tokens", "sheet.csv", "--label", "form", "--classifier", "logistic"]
    cli("probe", *options, "--window", "token", "--layers", "2", "--out", "out")
    assert pl.read_csv("out/scores.csv").filter(model="made-up")["accuracy"].min() > 0.95


def test_a_partial_ingest_never_shrinks_the_sample(cli, planted):
    tables, states = planted
    write_store(Path("store"), tables, dict(list(states.items())[:40]))
    assert "embstore ingest CORPUS" in cli("probe", "--window", "CC", status=1).stderr


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--window", "C1:50"], 2, "is not a window"),
        (["--window", "C3"], 1, "parts are C1, C2, CC, word, utterance"),
        (["--window", "C2"], 1, "C2 is absent"),
        (["--window", "CC", "--model", "hubert"], 1, "It has made-up"),
        (["--window", "CC", "--where", "speaker IN ('s1', 's2')"], 1, "24 tokens from 2 speakers"),
        (["--window", "CC", "--store", "nowhere"], 1, "There is no store at"),
    ],
)
def test_a_mistake_gets_a_message_and_writes_nothing(cli, store, options, status, message):
    assert message in cli("probe", *options, status=status).stderr
    assert not Path("results").exists()
