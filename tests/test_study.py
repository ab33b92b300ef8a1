"""The cluster-reduction study on a made-up store, whose layers each hold one planted effect."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from playwright.sync_api import sync_playwright

import embstore
from embstore.probes.recipes.loading import load_recipe
from tests.support.docs import DOCS
from tests.support.planted import WORDS, cluster_corpus, plant, signature
from tests.support.stores import random_states, write_store

WORD_LAYER, LATE_CUE_LAYER = 1, 2
FEATURES = 64
MARKUP = "<b>&"


@pytest.fixture(scope="module")
def results(tmp_path_factory, cli):
    """The printed recipe, edited as a user would to take the quicker classifier."""
    folder, corpus = tmp_path_factory.mktemp("study"), cluster_corpus()
    corpus.utterances = corpus.utterances.with_columns(
        pl.col("region").replace("south", MARKUP), aligner=pl.lit("made-up aligner")
    )
    states = random_states(corpus.utterances, features=FEATURES)
    tokens = embstore.find_tokens(corpus, "ccr").with_columns(
        late=0.25 * pl.col("C1_start") + 0.75 * pl.col("C1_end") + 1e-6
    )
    plant(states, tokens, WORD_LAYER, signature("word", FEATURES))
    plant(states, tokens, LATE_CUE_LAYER, lambda token: 4 * token["reduced"], "late", "C1_end")
    write_store(folder / "store", vars(corpus), states)
    recipe = cli("study", "ccr", "--show").stdout.replace('"mlp"', '"logistic"')
    (folder / "mine.toml").write_text(recipe.replace("Gating", f"Gating {MARKUP} $x$"))
    cli("study", folder / "mine.toml", "--store", folder / "store", "--out", folder / "out")
    return folder / "out"


def scores(results, experiment, layer, **where):
    table = pl.read_csv(results / "intervals.csv", schema_overrides={"layer": pl.String})
    table = table.filter(experiment=experiment, metric="balanced_accuracy", **where)
    return table.filter(pl.col("layer").eq_missing(layer and str(layer)))


def score(*arguments, **where):
    return scores(*arguments, **where)["score"].item()


def folds(results, experiment):
    predictions = pl.read_parquet(results / "predictions.parquet").filter(experiment=experiment)
    return predictions.select("token", "speaker", "fold").unique().sort("token")


def test_every_experiment_runs_and_is_documented(results):
    record, experiments = (
        json.loads((results / "run.json").read_text()),
        load_recipe("ccr").experiment,
    )
    expected = {each.name for each in experiments if not each.optional and not each.each}
    expected |= {f"detection-per-cluster/{cluster}" for cluster in WORDS}
    assert record["experiments"].keys() == expected
    assert all(each["command"] for each in record["not_run"])
    assert all(f"`{each.name}`" in (DOCS / "ccr.md").read_text() for each in experiments)
    for figure in ("detection", "gating", "per_cluster", "restoration", "controls", "boundaries"):
        assert (results / f"{figure}.png").read_bytes().startswith(b"\x89PNG")
        assert (results / f"{figure}.pdf").read_bytes().startswith(b"%PDF")


def test_samples_and_folds_are_the_papers(results):
    tokens = pl.read_parquet(results / "tokens.parquet")
    imbalanced, balanced, clear, restoration = (
        tokens.filter(experiment=name)
        for name in (
            "detection",
            "detection-balanced",
            "detection-clear-contexts",
            "restoration-reduced",
        )
    )
    assert set(imbalanced.group_by("cluster").agg(pl.col("reduced").mean())["reduced"]) == {0.5}
    sizes = balanced.group_by("cluster", "reduced").len()["len"]
    assert (len(sizes), sizes.n_unique()) == (14, 1)
    assert clear.filter(cluster="st", following="T").is_empty()
    assert imbalanced.filter(cluster="st", following="T").height
    assert set(restoration["cluster"]) == {"nt", "nd"}
    tested = folds(results, "restoration-reduced")
    assert set(tested["token"]) == set(restoration.filter(reduced=False)["token"])
    for name in ("gating", "detection-shuffled", "detection-linear"):
        assert folds(results, name).equals(folds(results, "detection"))
    # Training takes the reduced tokens of exactly those speakers who are not tested.
    sizes = pl.read_csv(results / "folds.csv").filter(experiment="restoration-reduced")
    for fold, trained in sizes.select("fold", "n_train").rows():
        others = ~pl.col("speaker").is_in(tested.filter(fold=fold)["speaker"].implode())
        assert trained == restoration.filter(others, "reduced").height
    counts = pl.read_csv(results / "counts_dataset.csv")
    assert counts.row(-1) == ("all", "all", 800, imbalanced.height, 50, 16)


def test_a_cue_in_one_layer_and_gate_is_found_only_there(results):
    for layer in (WORD_LAYER, LATE_CUE_LAYER):
        for window, value in scores(results, "gating", layer).select("window", "score").rows():
            planted = (layer, window) == (LATE_CUE_LAYER, "C1:100%")
            assert value > 0.95 if planted else value < 0.56, (layer, window)


def test_restoration_that_is_only_word_recognition_is_exposed(results):
    assert score(results, "restoration-reduced", WORD_LAYER) > 0.95
    assert score(results, "restoration-reduced", None, model="word alone") > 0.95
    assert score(results, "restoration-word-labels", WORD_LAYER) > 0.95
    assert scores(results, "restoration-reduced-new-words", WORD_LAYER)["low"].item() < 0.5


def test_a_real_cue_survives_the_controls_and_shuffling_removes_it(results):
    for control in ("detection-new-words", "detection-clear-contexts"):
        assert score(results, control, LATE_CUE_LAYER) > 0.95
    assert score(results, "detection-word-labels", LATE_CUE_LAYER) < 0.56
    for control in ("detection-shuffled", "restoration-shuffled"):
        assert 0.42 < score(results, control, "mean") < 0.58
    early, late = (
        score(results, "detection-boundaries", LATE_CUE_LAYER, window=f"CC{shift:+}ms")
        for shift in (-20, 20)
    )
    assert early < 0.9 < late


def test_scores_by_a_speaker_column_are_those_of_its_tokens(results):
    tokens = pl.read_parquet(results / "tokens.parquet").filter(experiment="detection")
    predictions = pl.read_parquet(results / "predictions.parquet")
    north = predictions.filter(experiment="detection", layer=1).join(
        tokens.filter(region="north"), "token"
    )
    recalls = north.group_by("label").agg(
        (pl.col("label") == pl.col("predicted")).mean().alias("r")
    )
    groups = pl.read_csv(results / "groups.csv").filter(experiment="detection", layer="1")
    assert set(groups["column"]) == {"region"}
    assert groups.filter(value="north")["score"].item() == pytest.approx(recalls["r"].mean())


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_report_stands_alone_in_a_browser_and_keeps_text_as_text(results, cli):
    store = results.parent / "store"
    tokens = embstore.find_tokens(embstore.open(store), "ccr")
    word = pl.when(pl.col("cluster") == "nd").then(pl.lit(MARKUP)).otherwise("word")
    tokens.with_columns(word=word).write_csv("sheet.csv")
    Path("sheet.toml").write_text(
        'name = "x"\n[[experiment]]\nname = "x"\ntokens = "sheet.csv"\nlabel = "reduced"\n'
        'windows = ["CC"]\nclassifier = "logistic"\n'
    )
    cli("study", "sheet.toml", "--store", store)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests = browser.new_page(viewport={"width": 420, "height": 800}), []
        page.on("request", lambda request: requests.append(request.url))

        page.goto(Path(shutil.copy(results / "report.html", ".")).resolve().as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [page.url]
        sections = page.locator("h2").all_inner_texts()
        assert sections == ["Findings", "Not run", "Figures", "Tables", "Methods"]
        assert "an aligner (made-up aligner)" in page.inner_text("#findings")
        assert "can answer by knowing the word" in page.inner_text("#findings")
        assert "has heard its whole utterance" in page.inner_text("#findings")
        assert page.evaluate("[...document.images].filter(i => i.naturalWidth).length") == 7
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert page.locator("td", has_text=MARKUP).count()
        assert page.locator("h3", has_text=MARKUP).count()
        assert not page.locator("b, script").count()

        page.goto(Path("results/x/report.html").resolve().as_uri())
        assert f'The word "{MARKUP}" makes up' in page.inner_text("#findings")
        assert not page.locator("b").count()
