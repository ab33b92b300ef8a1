"""Recipes: their errors, experiments that cannot run, and resuming."""

import json
from pathlib import Path

import polars as pl
import pytest

from embstore.probes.fit import fit_queue, study_run
from embstore.probes.recipes import recipe
from embstore.probes.recipes.loading import load_recipe
from tests.support.docs import DOCS
from tests.support.planted import WORDS, cluster_corpus
from tests.support.stores import random_states, write_store

RECIPE = """name = "mine"
[[experiment]]
name = "first"
tokens = "ccr"
label = "reduced"
windows = ["CC"]
classifier = "logistic"
"""
SECOND = '[[experiment]]\nname = "second"\nlike = "first"\n'


@pytest.fixture(scope="module")
def corpus():
    return cluster_corpus(speakers=8, utterances=4, words=[*WORDS["nd"], *WORDS["nt"], "desk"])


@pytest.fixture(scope="module")
def store(tmp_path_factory, corpus):
    folder = tmp_path_factory.mktemp("recipes")
    write_store(folder, vars(corpus), random_states(corpus.utterances))
    return folder


@pytest.fixture
def study(cli, store):
    def run(text, store=store, status=0):
        Path("mine.toml").write_text(text)
        result = cli("study", "mine.toml", "--store", store, "--out", "out", status=status)
        return result.stderr if status else json.loads(Path("out/run.json").read_text())

    return run


@pytest.mark.parametrize(
    ("addition", "message"),
    [
        ("window = 'CC'", 'experiment "first", window: There is no such key'),
        ("folds = { count = 1 }", 'experiment "first", folds, count: Input should be greater'),
        ("test_window = 'C1:150%'", 'test_window: The window "C1:150%" is empty'),
        ("sample = [{ cap = 5 }]", "sample 1: It needs columns to count by"),
        ("sample = [{ cap = 5, per = 'wrod' }]", "no column wrod"),
        ("layers = 'ten'", 'experiment "first", layers:'),
        ("label = 'again'", "not valid TOML"),
        ("where = 'stress >'", '"stress >" does not work'),
        ("where = 'word'", "is not true or false"),
        ("find = { sufixed = true }", "ccr has no option sufixed"),
        ("settings = { C = -1 }", "option C"),
        ("label_type = 'number'", '"reduced" is not a number'),
        (SECOND.replace('"first"', '"frist"'), 'like: No experiment above it is named "frist"'),
        (SECOND.replace("second", "first"), "name: It is used twice"),
        (SECOND + "classifier = 'tree'", 'Experiment "second": There is no classifier "tree"'),
        ("[[figure]]\nname = '../x'\nexperiments = ['first']", "name: Use only letters"),
        ("[[figure]]\nname = 'x'\nexperiments = ['last']", 'No experiment is named "last"'),
        ("[[figure]]\nname = 'x'\nexperiments = ['first']\nmetric = 'pcc'", '"x", metric:'),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(study, addition, message):
    assert message in study(RECIPE + addition, status=1)
    assert not Path("out").exists()


def test_labels_replace_the_label_of_the_experiment_that_one_is_like():
    third = '[[experiment]]\nname = "third"\nlike = "second"\nlabel = "word"'
    Path("mine.toml").write_text(RECIPE + SECOND + "labels = ['stress', 'cluster']\n" + third)
    found = [each.all_labels for each in load_recipe("mine.toml").experiment]
    assert found == [["reduced"], ["stress", "cluster"], ["word"]]


def test_every_key_is_documented():
    text = "".join(page.read_text() for page in DOCS.glob("*.md"))
    sections = (recipe.Recipe, recipe.Experiment, recipe.Figure, recipe.Counts, recipe.Comparison)
    keys = {key for section in sections for key in section.model_fields}
    assert [key for key in keys if f"`{key}`" not in text and f"[[{key}]]" not in text] == []


def test_an_experiment_with_too_little_data_is_listed_and_the_rest_go_on(study):
    small = SECOND + "sample = [{ minimum = 40, per = 'cluster' }]\n"
    record = study(RECIPE + "each = 'cluster'\n" + small + "each = 'region'\nfolds = { count = 5 }")
    assert record["experiments"].keys() == {"first/nd", "first/nt"}
    reasons = {each["experiment"]: each["reason"] for each in record["not_run"]}
    assert reasons.keys() == {"first/sk", "second/north", "second/south"}
    assert "from 4 speakers" in reasons["second/north"]
    assert reasons["first/sk"] in Path("out/report.html").read_text()
    dropped = study(RECIPE + small)["experiments"]["second"]["dropped"]
    assert "cluster sk: fewer than 40 tokens" in dropped


@pytest.mark.usefixtures("empty_figures")
def test_an_interrupted_study_repeats_no_fit_and_ends_the_same(study, monkeypatch):
    saved, save = [], fit_queue.save_outcome

    def save_three(folder, key, outcome):
        if len(saved) == 3:
            raise KeyboardInterrupt
        save(folder, key, outcome)
        if "loss_alone" in outcome:  # Saved after each of the classifier's fits.
            saved.append(key)

    with monkeypatch.context() as patch:
        patch.setattr(fit_queue, "save_outcome", save_three)
        study(RECIPE, status=1)
    assert not Path("out/run.json").exists()
    assert study(RECIPE)["new_fits"] == 8 - 3
    resumed = pl.read_parquet("out/predictions.parquet")
    for path in Path("out/.fits").iterdir():
        path.write_bytes(path.read_bytes()[:100])
    assert study(RECIPE)["new_fits"] == 8
    assert pl.read_parquet("out/predictions.parquet").equals(resumed)


@pytest.mark.usefixtures("empty_figures")
def test_only_fits_whose_inputs_changed_are_new(study, corpus):
    study(RECIPE + "[[counts]]\nname = 'old'\nexperiment = 'first'\nby = 'cluster'")
    assert study(RECIPE + SECOND)["new_fits"] == 0
    assert not Path("out/counts_old.csv").exists()
    assert study(RECIPE + "settings = { C = 2 }")["new_fits"] == 8
    assert study(RECIPE + "scramble = 'token'")["new_fits"] == 8
    states = random_states(corpus.utterances)
    states["s0-0"][:, 2] += 1
    write_store(Path("changed"), vars(corpus), states)
    assert study(RECIPE, store="changed")["new_fits"] == 4


def test_a_window_is_pooled_once_for_all_experiments(study, monkeypatch):
    pooled, pool = [], study_run.VectorSource._pool
    monkeypatch.setattr(
        study_run.VectorSource, "_pool", lambda self, key: pooled.append(key[1]) or pool(self, key)
    )
    study(RECIPE + SECOND + "windows = ['C1']\ntest_window = 'CC'\nwhere = \"cluster = 'nd'\"")
    assert sorted(pooled) == ["C1", "CC"]
