"""Time courses and probes of single frames, against plain loops over scikit-learn."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import embstore
from embstore.probes.recipes.loading import load_recipe
from tests.support.planted import cluster_corpus, plant
from tests.support.stores import random_states, write_store

TIME = "word@end:-60..40ms"
STEPS = [-50, -30, -10, 10, 30]
LDA = LinearDiscriminantAnalysis("lsqr", 0.3)
REFERENCES = [
    ("reduced", {"settings": {"shrinkage": 0.3}}, LDA),
    ("reduced", {"classifier": "logistic"}, LogisticRegression()),
    ("size", {"settings": {"penalty": 5}}, Ridge(5)),
]


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """Layer 1 knows the label from 40 to 20 ms before the word's end, and nowhere else."""
    corpus = cluster_corpus(speakers=8, utterances=6)
    end = pl.col("word_end") + 0.001  # Frames' centres fall between the corpus's times.
    tokens = embstore.find_tokens(corpus, "ccr").select(
        *("token", "utterance", "word_start", "word_end", "reduced"),
        size=pl.col("reduced") + pl.row_index() % 7 / 10,
        early=end - 0.04,
        late=end - 0.02,
    )
    states = random_states(corpus.utterances)
    plant(states, tokens, 1, lambda token: 2 * token["reduced"], "early", "late")
    store = write_store(tmp_path_factory.mktemp("time") / "store", vars(corpus), states)
    return store, tokens.drop("early", "late").sort("token")


def plain(reference, train, labels, test):
    return make_pipeline(StandardScaler(), reference).fit(train, labels).predict(test)


def folds_of(results, tokens):
    folds = results.predictions.select("token", "fold").unique()
    return tokens.join(folds, "token", maintain_order="left")["fold"].to_numpy()


def test_a_cue_is_found_at_its_layer_and_time_and_nowhere_else(planted, cli):
    store, tokens = planted
    tokens.write_csv("tokens.csv")
    asked = "--tokens", "tokens.csv", "--label", "reduced", "--time", TIME, "--generalise"
    printed = cli("probe", "--store", store.files.describe(), *asked, "--out", "out").stdout
    assert "peaks at" in printed
    assert "-30 ms from the end of the word" in printed
    results = embstore.load_results("out")
    assert results.figures == ["time_course", "generalisation"]
    own = results.scores.filter(model="made-up")
    means = own.group_by("layer", "time_ms", "test_time_ms").agg(pl.mean("balanced_accuracy"))
    assert means.height == 2 * len(STEPS) ** 2
    assert means.filter(pl.col("balanced_accuracy") > 0.65).rows() == [
        (1, -30, -30, pytest.approx(1, abs=0.03))
    ]
    assert own.n_unique(["fold", "n_train", "n_test"]) == 4
    gaps = results.tables["differences"].filter(pl.col("low") > 0.1, pl.col("layer") != "mean")
    assert gaps.select("layer", "time_ms").rows() == [("1", -30)]
    assert results.tables["settings"]["shrinkage"].count() == 2 * len(STEPS) * 4


@pytest.mark.parametrize(("label", "keys", "reference"), REFERENCES)
def test_each_step_is_a_window_of_its_own(planted, label, keys, reference):
    store, tokens = planted
    results = embstore.probe(store, tokens, label, time=TIME, generalise=True, layers=1, **keys)
    folds, labels = folds_of(results, tokens), tokens[label].to_numpy()
    steps = {
        t: store.pool("made-up", tokens, f"word@end:{t - 10}..{t + 10}ms", layers=1).values[:, 0]
        for t in STEPS
    }
    metric = "mse" if label == "size" else "accuracy"
    scores = results.scores.filter(model="made-up", fold=2)
    for seen, unseen, score in scores.select("time_ms", "test_time_ms", metric).rows():
        train, test = folds != 2, folds == 2
        guesses = plain(reference, steps[seen][train], labels[train], steps[unseen][test])
        each = (guesses - labels[test]) ** 2 if label == "size" else guesses == labels[test]
        assert score == pytest.approx(each.mean(), rel=1e-4)
        if seen == unseen:
            found = results.predictions.filter(time_ms=seen, fold=2)["predicted"]
            np.testing.assert_allclose(found.cast(float), guesses, atol=1e-4)
    assert scores.height == len(STEPS) ** 2


@pytest.mark.parametrize("normalise", ["none", "speaker"])
@pytest.mark.parametrize(("label", "keys", "reference"), REFERENCES)
def test_each_frame_is_an_example(planted, label, keys, reference, normalise):
    store, tokens = planted
    results = embstore.probe(
        store, tokens, label, windows="word", each_frame=True, normalise=normalise, **keys
    )
    pooled = store.pool("made-up", tokens, "word", layers=2, statistic="frames")
    frames, counts = pooled.values[:, 0].reshape(-1, 8), pooled["frames"].values
    frames = frames[~np.isnan(frames[:, 0])]
    speakers = tokens["utterance"].str.slice(0, 2).to_numpy().repeat(counts)
    for speaker in set(speakers) if normalise == "speaker" else ():
        frames[speakers == speaker] = StandardScaler().fit_transform(frames[speakers == speaker])
    labels, test = tokens[label].to_numpy().repeat(counts), folds_of(results, tokens) == 3
    test = test.repeat(counts)
    guesses = plain(reference, frames[~test], labels[~test], frames[test])
    found = results.predictions.filter(model="made-up", layer=2, fold=3)
    np.testing.assert_allclose(found["predicted"].cast(float), guesses, atol=1e-4)
    scores = results.scores.filter(fold=3)
    assert scores.select("n_train", "n_test").unique().rows() == [((~test).sum(), test.sum())]
    if label == "reduced":
        score = scores.filter(model="made-up", layer=2)["balanced_accuracy"].item()
        assert score == pytest.approx(balanced_accuracy_score(labels[test], guesses))


def test_each_frame_chooses_its_layer_and_draws_it(planted):
    store, tokens = planted
    results = embstore.probe(store, tokens, "reduced", windows=TIME, each_frame=True, out="out")
    assert results.tables["chosen_layers"]["layer"].to_list() == [1] * 4
    assert results.figures == ["accuracy_by_layer", "confusion"]
    assert results.tables["recall"].filter(layer=1)["tokens"].sum() == 5 * tokens.height


def test_tokens_whose_window_passes_the_edge_are_left_out_and_counted(planted):
    store, tokens = planted
    window = "word@start:-100.1..-60ms"  # Each utterance's first word starts 100 ms into it.
    results = embstore.probe(store, tokens, "reduced", time=window, layers=1)
    dropped = results.record["experiments"]["probe"]["dropped"]
    assert dropped == {f"{window} passes the utterance's edge": store.utterances.height}
    assert results.tables["tokens"]["word_start"].min() > 0.1
    cut = store.pool("made-up", tokens[:2], "word@start:-200..0ms")
    assert cut["frames"].values.tolist() == [5, 10]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"time": "word"}, "takes an anchored window"),
        ({"time": "word@end:0..30ms"}, "takes 2 to 250 steps"),
        ({"time": TIME, "windows": "word"}, "takes no --window"),
        ({"time": TIME, "each_frame": True}, "either time or each_frame"),
        ({"time": TIME, "statistic": "max"}, "no poolings or statistic"),
        ({"generalise": True, "windows": "word"}, "generalise needs time"),
        ({"each_frame": True, "windows": "word>word:50%"}, "on one window"),
        ({"time": TIME, "settings": {"shrinkage": 2}}, "shrinkage"),
    ],
)
def test_what_cannot_go_together_is_refused(planted, keys, message):
    with pytest.raises(embstore.InputError, match=message):
        embstore.probe(*planted, "reduced", **keys)


def test_a_time_course_inherits_no_classifier_of_whole_windows():
    Path("r.toml").write_text(
        'name = "r"\n[[experiment]]\nname = "a"\ntokens = "ccr"\nlabel = "reduced"\n'
        'windows = ["CC"]\nclassifier = "svm"\n'
        f'[[experiment]]\nname = "b"\nlike = "a"\ntime = "{TIME}"\n'
        '[[experiment]]\nname = "c"\nlike = "b"\nwindows = ["C1"]\n'
    )
    found = [(e.classifier, [*e.named_windows]) for e in load_recipe("r.toml").experiment]
    assert found == [("svm", ["CC"]), ("lda", [TIME]), ("mlp", ["C1"])]
    with Path("r.toml").open("a") as file:
        file.write('[[comparison]]\ntitle = "t"\nexperiment = "b"\nminus = "a"\n')
    with pytest.raises(embstore.InputError, match="no one score"):
        load_recipe("r.toml")
