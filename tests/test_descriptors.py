"""The descriptors study and `probe --pooling`, on made-up stores whose answers are known."""

import re
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from scipy import stats
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import embstore
from embstore.probes.analysis.attention import by_word, levels
from embstore.probes.design.experiments import design_study
from embstore.probes.fit.attention_weights import attention_table
from embstore.probes.recipes.learned_pooling import Pooling
from embstore.probes.recipes.loading import load_recipe, recipe_path, with_labels
from embstore.schemas.errors import InputError
from embstore.schemas.tables import INTERVALS
from tests.support.corpora import align, noise, write_aligned, write_audio
from tests.support.docs import commands, example
from tests.support.ratings import CUED_LAYER, CUED_WORD, rated_store

BEST = "best on development"
SPEAKER = pl.col("speaker").str.slice(1).cast(pl.Int64)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return rated_store(tmp_path_factory.mktemp("rated") / "store", high=pl.col("layered") > 4)


@pytest.fixture(scope="module")
def results(tmp_path_factory, cli, store):
    """Of all 16 poolings, with fewer and longer steps than `--quick` takes."""
    folder = tmp_path_factory.mktemp("study")
    recipe = recipe_path("descriptors").read_text()
    recipe = recipe.replace("1e-3, max_epochs = 200", "1e-2, max_epochs = 12")
    (folder / "fast.toml").write_text(recipe)
    options = ["--label", "momentary", "--label", "layered", "--quick", "--out", folder / "out"]
    with patch("embstore.probes.analysis.contrasts.MIN_UNITS", 4):  # The one split tests four.
        cli("study", folder / "fast.toml", "--store", store.files.describe(), *options)
    return folder / "out"


def test_a_cue_in_a_few_frames_is_won_over_time_and_one_in_a_layer_over_layers(results):
    scores, fits = (pl.read_csv(results / name) for name in ("scores.csv", "training.csv"))
    for label, winner, loser in [("momentary", "time", "layers"), ("layered", "layers", "time")]:
        own = scores.filter(experiment=f"ratings/{label}").drop_nulls("pooling")
        pcc = dict(own.select("pooling", "pcc").rows())
        assert len(pcc) == 17
        assert min(pcc[f"{winner}:{n}"] for n in (5, 64, 128)) > 0.9
        assert max(pcc["mean"], *(pcc[f"{loser}:{n}"] for n in (1, 5, 64, 128))) < 0.65
        assert pcc["joint:5"] > 0.8
        best = (
            fits.filter(experiment=f"ratings/{label}").sort("development_loss").row(0, named=True)
        )
        assert best["chosen"]
        assert pcc[BEST] == pcc[best["pooling"]]


def test_attention_points_at_the_cues(results, store):
    attention = pl.read_parquet(results / "attention.parquet").with_columns(utterance="token")
    kind = pl.col("pooling").str.extract("^([^:]+)")
    for name in ("layers", "weighted"):
        rows = attention.filter(kind == name, experiment="ratings/layered")
        assert np.mean(rows["weights"].to_list(), axis=0).argmax() + 1 == CUED_LAYER
    words = by_word(attention.filter(kind == "time", experiment="ratings/momentary"), store.words)
    assert words["word"][0] == CUED_WORD
    assert words["weight"][0] > 1.3 > 1 > words["weight"][1]
    np.testing.assert_allclose(attention["weights"].list.sum(), 1, rtol=1e-5)


@pytest.mark.parametrize("context", ["clips", "clips2000", "cutoff"])
def test_attention_over_time_lies_where_a_clip_was_cut(cli, context):
    tiers = align(["test:T EH1 S T", "hand:HH AE1 N"], start=0.6)
    write_aligned(Path("corpus/ann/a.wav"), 2, tiers)
    cli("ingest", "corpus", "--model", f"mfcc:{context}", "--tokens", "ccr", "--window", "C1")
    store = embstore.open()
    tokens = embstore.find_tokens(store, "ccr")
    selection = store.select(store.models[0], tokens, "C1")
    counts = selection.placements[0].frames.count
    even = np.repeat(1 / counts, counts).astype(np.float32)
    rows = np.arange(2)
    table = attention_table(
        Pooling.parse("time:1"), even, tokens["token"], rows, selection, store.utterances
    )
    np.testing.assert_allclose(table["first_time"], tokens["C1_start"], atol=0.013)
    words = by_word(table.with_columns(utterance=pl.lit("a")), store.words)["word"]
    assert set(words) - {"(padding)"} == {"test", "hand"}
    assert ("(padding)" in words) == (context == "clips2000")


def test_the_t_tests_are_scipys(results):
    predictions = pl.read_parquet(results / "predictions.parquet")
    errors = (
        predictions.filter(pl.col("pooling").is_not_null(), experiment="ratings/layered")
        .with_columns(error=(pl.col("predicted") - pl.col("label")) ** 2)
        .pivot("pooling", index=["token", "speaker"], values="error")
    )
    fits = pl.read_csv(results / "training.csv").filter(experiment="ratings/layered")
    best = [part.sort("development_loss")["pooling"][0] for part in (fits[2:14], fits[:2])]
    groups = [pl.mean_horizontal(f"^{kind}:.*$") for kind in ("layers", "time")]
    expected = []
    for first, second in (map(pl.col, best), groups):
        tokens = errors.select("speaker", first=first, second=second)
        for table in (tokens, tokens.group_by("speaker").mean()):
            test = stats.ttest_rel(table["first"], table["second"])
            expected.append((test.statistic, test.df, test.pvalue))
    found = pl.read_csv(results / "contrasts.csv").filter(experiment="ratings/layered")
    np.testing.assert_allclose(found.select("t", "df", "p"), expected, rtol=1e-6)


def test_the_baselines_learn_from_the_training_speakers_alone(results, store):
    predictions = pl.read_parquet(results / "predictions.parquet")
    predictions = predictions.filter(experiment="ratings/momentary")
    (design, _), _ = designs(store.utterances, "momentary", "layered")
    split = design.splits[0]
    means = store.pool("made-up", design.tokens, "utterance").values.mean(axis=1)
    found = predictions.filter(model="ridge regression on made-up")["predicted"].to_numpy()
    ridges = [make_pipeline(StandardScaler(), Ridge(each)) for each in np.logspace(-2, 6, 9)]
    fitted = (ridge.fit(means[split.train], design.targets[split.train]) for ridge in ridges)
    assert min(abs(ridge.predict(means[split.test]) - found).max() for ridge in fitted) < 0.02
    constant = predictions.filter(model="mean label")["predicted"]
    np.testing.assert_allclose(constant, design.targets[split.train].mean())


@pytest.mark.parametrize("folds", ["{}", "{ only = 1 }"])
def test_t_tests_are_widened_and_withheld_like_intervals(cli, store, folds):
    Path("two.toml").write_text(
        f"""name = "two"
        [[experiment]]
        name = "two"
        tokens = "utterances"
        where = "speaker < 's12'"
        label = "layered"
        windows = ["utterance"]
        poolings = ["mean", "middle"]
        folds = {folds}
        training = {{ max_epochs = 2 }}
        contrast = [{{ title = "Test", poolings = ["mean"], minus = ["middle"] }}]"""
    )
    cli("study", "two.toml", "--store", store.files.describe(), "--out", "out")
    errors = (
        pl.read_parquet("out/predictions.parquet")
        .drop_nulls("pooling")
        .with_columns(error=(pl.col("predicted") - pl.col("label")) ** 2)
        .pivot("pooling", index="speaker", values="error", aggregate_function="mean")
    )
    [(t, p)] = pl.read_csv("out/contrasts.csv").filter(over="speakers").select("t", "p").rows()
    if errors.height < 5:
        assert (t, p) == (None, None)
    else:
        expected = stats.ttest_rel(errors["mean"], errors["middle"]).statistic / 2.5**0.5
        assert (t, p) == pytest.approx((expected, 2 * stats.t.sf(abs(expected), 11)))


def test_the_report_has_the_verdicts_the_cap_and_three_figures(results):
    report = (results / "report.html").read_text()
    verdicts = re.findall(r"over time \(7–10\): the first has the (\w+) squared error", report)
    assert verdicts == ["higher", "lower"]
    assert report.count("All baselines together score") == 2
    assert len(re.findall(r"mean over layers and time adds [+-]0\.\d+", report)) == 2
    assert "16 fits stopped at the cap" in report
    assert report.count("<img") == 3


def designs(utterances, *labels):
    recipe = with_labels(load_recipe("descriptors"), labels)
    return design_study(SimpleNamespace(utterances=utterances, phones=INTERVALS.to_frame()), recipe)


def speakers_of(design):
    return [
        [set(design.tokens["speaker"].filter(side)) for side in (s.train, s.development, s.test)]
        for s in design.splits
    ]


def test_labels_share_their_speakers_and_a_missing_rating_drops_one_token(store):
    gaps = pl.when(pl.int_range(pl.len()) % 3 > 0, SPEAKER != 7).then("layered")
    utterances = store.utterances.with_columns(layered=gaps)
    (whole, gappy), _ = designs(utterances, "momentary", "layered")
    assert whole.tokens.height == utterances.height
    assert gappy.tokens.height == utterances["layered"].count()
    sets = speakers_of(whole)
    assert [[each - {"s07"} for each in split] for split in sets] == speakers_of(gappy)
    assert all(sum(map(len, split)) == len(set.union(*split)) == 20 for split in sets)
    assert sorted(speaker for split in sets for speaker in split[2]) == sorted(set.union(*sets[0]))


def with_split(store, names, column="split"):
    roles = (SPEAKER // 5).replace_strict(dict(enumerate(names)), return_dtype=pl.String)
    return store.utterances.with_columns(roles.alias(column))


def test_a_given_split_is_followed(store):
    groups = [{f"s{n:02}" for n in range(first, first + 5)} for first in (0, 5, 10, 15)]
    (design,), _ = designs(
        with_split(store, ["Test", "train", "valid", "train"], "Split"), "layered"
    )
    assert speakers_of(design) == [[groups[1] | groups[3], groups[2], groups[0]]]
    (design,), _ = designs(with_split(store, ["test", "train", "train", "train"]), "layered")
    ((train, development, test),) = speakers_of(design)
    assert (len(train - development), len(development), test) == (12, 3, groups[0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"speaker": pl.col("speaker").replace("s00", "s19")}, r"s19 \(test, train\)"),
        ({"split": pl.col("split").replace("dev", "eval")}, 'The first has "eval"'),
        ({"split": pl.col("split").replace("test", "dev")}, "No token has test"),
        ({"layered": pl.col("layered").cast(pl.String).replace("3", "3?")}, r"it has 3\?"),
    ],
)
def test_a_faulty_sheet_is_refused(store, change, message):
    utterances = with_split(store, ["test", "dev", "train", "train"]).with_columns(**change)
    with pytest.raises(InputError, match=message):
        designs(utterances, "layered")


def test_only_ratings_that_are_not_whole_are_binned(store):
    (binned, whole), _ = designs(store.utterances, "momentary", "layered")
    assert levels(whole)["level"].to_list() == [str(each) for each in whole.labels]
    expected = [f"{low} to {'<' if low < 6 else ''}{low + 1}" for low in binned.targets.astype(int)]
    assert levels(binned)["level"].to_list() == expected


def test_probe_pools_a_window_for_classes_and_repeats_no_fit(cli, store):
    command = ["probe", "--store", store.files.describe(), "--tokens", "utterances"]
    command += ["--label", "high", "--window", "utterance:50%", "--where", "speaker < 's08'"]
    command += ["--pooling", "layers:16", "--out", "out"]
    cli(*command)
    scores = pl.read_csv("out/scores.csv")
    assert scores.filter(pooling="layers:16")["balanced_accuracy"].mean() > 0.85
    assert scores.filter(model="logistic regression on made-up")["balanced_accuracy"].mean() < 0.75
    assert "0 of 4 fits were new" in cli(*command).stderr
    assert pl.read_csv("out/scores.csv").equals(scores)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("study descriptors", "Name the columns to predict with --label"),
        ("probe --task descriptors-ratings --label none", "has no column none"),
        ("study ccr --quick", "Leave out --quick"),
        ("study ccr --label high", "Leave out --label"),
        ("probe --window CC --pooling time:0", 'no pooling "time:0"'),
        ("probe --window CC --pooling time --classifier ridge", "take no classifier"),
    ],
)
def test_a_mistake_gets_a_message(cli, store, command, message):
    assert message in cli(*command.split(), "--store", store.files.describe(), status=1).stderr


def test_the_pages_examples_run(cli, tiny_model):
    random = np.random.default_rng(0)
    ratings = pl.DataFrame(
        {"audio": write_audio(Path(f"{n}.wav"), noise(0.2, n)).name, "speaker": f"s{n // 2}"}
        | {"sex": "fm"[n // 2 % 2], "fluency": random.uniform(), "accuracy": n % 7 or None}
        for n in range(24)
    )
    ratings.write_csv("ratings.csv")
    Path("fluency.toml").write_text(example("descriptors.md", "toml"))
    ingest, *documented = commands("descriptors.md")
    cli(*ingest, "--model", tiny_model())
    assert len(documented) == 2
    for command in [*documented, ["study", "fluency.toml"]]:
        assert BEST in cli(*command).stdout
    tokens = pl.read_parquet("results/descriptors/tokens.parquet")["experiment"]
    assert dict(tokens.value_counts().rows()) == {"ratings/fluency": 24, "ratings/accuracy": 20}
    fits = pl.read_csv("results/fluency/training.csv")
    assert fits.n_unique(["pooling", "seed", "fold"]) == fits["development_loss"].n_unique() == 12
    assert fits.group_by("seed", "fold").agg(pl.col("chosen").sum())["chosen"].to_list() == [1] * 6
