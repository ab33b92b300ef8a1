"""Finders of any phone or word, labels of any kind, and corrections."""

import json
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import embstore
from embstore.tokens.candidates import find_candidates
from tests.support.docs import commands
from tests.support.planted import WORDS, cluster_corpus, plant, signature
from tests.support.stores import annotate, random_states, write_store

FEATURES = 16


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Layer 1 knows each phone, and how long it is."""
    words = [*WORDS["nd"], *WORDS["st"], *WORDS["mp"]]
    folder, corpus = tmp_path_factory.mktemp("tokens"), cluster_corpus(8, 4, words=words)
    states = random_states(corpus.utterances, layers=2, features=FEATURES)
    phones, known = embstore.find_tokens(corpus, "phones"), signature("phone", FEATURES)

    def effect(token):
        return known(token) + 50 * (token["phone_end"] - token["phone_start"])

    plant(states, phones, 1, effect, "phone_start", "phone_end")
    write_store(folder, vars(corpus), states)
    return folder


@pytest.fixture(autouse=True)
def in_that_store(in_a_folder_of_its_own, store, monkeypatch):
    monkeypatch.setenv("EMBSTORE_STORE", str(store))


def mean_scores(folder, metric):
    scores = pl.read_csv(f"{folder}/scores.csv")
    return dict(scores.group_by("model").agg(pl.col(metric).mean()).rows())


def test_phones_and_words_of_any_language_have_their_neighbours():
    corpus = annotate([("ana", ["Pero:p e ɾ o", "", "y:i", "perro:p e r o"])])
    phones = embstore.find_tokens(corpus, "phones", pattern="ɾ|o|i")
    assert phones.select("phone", "previous", "following", "word", "position").rows() == [
        ("ɾ", "e", "o", "pero", "medial"),
        ("o", "ɾ", "pause", "pero", "final"),
        ("i", "pause", "p", "y", "only"),
        ("o", "r", "pause", "perro", "final"),
    ]
    assert phones.select("previous_start", "phone_start", "following_end").row(0) == (
        0.16,
        0.22,
        0.34,
    )
    words = embstore.find_tokens(corpus, "words", pattern="per+o")
    assert words.select("word", "previous", "phones").rows() == [
        ("pero", "pause", "p e ɾ o"),
        ("perro", "y", "p e r o"),
    ]
    with pytest.raises(embstore.InputError, match="not a regular expression"):
        embstore.find_tokens(corpus, "words", pattern="[")


def test_a_syllabic_or_shared_phone_is_one_token():
    corpus = annotate([("ann", ["button:b ah t en", "now:n aw"])])
    corpus.words = corpus.words.with_columns(start=pl.Series([0.1, 0.28]))
    tokens = embstore.find_tokens(corpus, "phones", arpabet=True)
    assert tokens["phone"].to_list() == ["B", "AH", "T", "N", "N", "AW"]
    assert tokens["token"].is_unique().all()
    assert tokens.select("previous", "word").row(3) == ("AH", "button")


def test_interviewers_overlap_and_redactions_are_left_out_unless_asked_for():
    corpus = annotate([(name, ["test:T EH1 S T"]) for name in "abcd"])
    speaker = pl.col("speaker")
    corpus.utterances = corpus.utterances.with_columns(
        interviewee=speaker != "b", overlapped=speaker == "c", redacted=speaker == "d"
    )
    found = find_candidates(corpus, "ccr", {})
    assert (found.tokens["speaker"].to_list(), sum(found.dropped.values())) == (["a"], 3)
    more = find_candidates(corpus, "ccr", {"keep": "overlapped"}, all_speakers=True)
    assert more.tokens["speaker"].to_list() == ["a", "b", "c"]
    assert embstore.find_tokens(corpus, "ccr").equals(found.tokens)
    asked = embstore.find_tokens(corpus, "ccr", keep="overlapped", all_speakers=True)
    assert asked["interviewee"].to_list() == [True, False, True]


def test_python_finds_the_commands_tokens_without_torch(cli):
    cli("tokens", "ccr", "--out", "command.csv")
    code = (
        "import sys, embstore; embstore.find_tokens(embstore.open(), 'ccr').write_csv('own.csv'); "
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    command = pl.read_csv("command.csv").drop("corrected_reduced", "exclude")
    assert "region" in command.columns
    assert pl.read_csv("own.csv").select(command.columns).sort("token").equals(command)


def test_the_phone_example(cli):
    cli(*commands("probes.md", "--tokens phones")[0])
    assert set(pl.read_parquet("results/probe/predictions.parquet")["label"]) == set("NSM")
    scores = mean_scores("results/probe", "balanced_accuracy")
    assert scores["made-up"] > 0.95
    assert scores["majority class"] == pytest.approx(1 / 3)


def test_rare_classes_are_left_out_by_name(cli):
    output = cli("probe", "--tokens", "phones", "--label", "phone", "--classifier", "logistic")
    record = json.loads(Path("results/probe/run.json").read_text())["experiments"]["probe"]
    [reason] = record["dropped"]
    assert "JH" in reason
    assert reason in output.stdout
    assert pl.read_parquet("results/probe/predictions.parquet")["label"].n_unique() > 10
    assert mean_scores("results/probe", "balanced_accuracy")["made-up"] > 0.9


@pytest.mark.parametrize("classifier", ["ridge", "mlp"])
def test_a_number_is_predicted_in_its_own_unit(cli, store, classifier):
    tokens = embstore.find_tokens(embstore.open(store), "ccr").filter(cluster="nd")
    tokens = tokens.with_columns(ms=1000 * (pl.col("C1_end") - pl.col("C1_start")))
    tokens.write_csv("sheet.csv")
    cli(
        "probe",
        "--tokens",
        "sheet.csv",
        "--label",
        "ms",
        "--window",
        "C1",
        "--classifier",
        classifier,
    )
    assert mean_scores("results/probe", "pcc")["made-up"] > 0.8
    errors = mean_scores("results/probe", "mse")
    assert errors["mean label"] == pytest.approx(tokens["ms"].var(), rel=0.2)
    assert errors["made-up"] < errors["mean label"] / 2


def test_corrections_override_the_aligner(cli):
    export, probe = commands("probes.md", "--corrections")
    cli(*export)
    assert "may hold corrections" in cli(*export, status=1).stderr
    sheet, row = pl.read_csv("checked.csv"), pl.int_range(pl.len())
    assert set(sheet["cluster"]) == {"st"}
    heard = pl.when(row < 5).then(~pl.col("reduced")).when(row < 9).then("reduced")
    sheet = sheet.with_columns(
        corrected_reduced=heard.cast(pl.String).str.to_uppercase(),
        exclude=pl.when(row == 9).then(pl.lit("x")),
    )
    sheet.write_csv("checked.csv", separator=";", include_bom=True, line_terminator="\r\n")
    output = cli(*probe, "--classifier", "logistic").stdout
    assert "gave reduced for 9 tokens, and changed 5" in output
    tokens = find_candidates(embstore.open(), "ccr", {}, "checked.csv").tokens
    both = sheet.join(tokens, on="token", how="left", maintain_order="left")
    assert (both["reduced"] != both["reduced_right"]).to_list()[:10] == [
        *[True] * 5,
        *[False] * 4,
        None,
    ]


@pytest.mark.parametrize(
    ("sheet", "message"),
    [
        ("token,reduced\ns0-0@100,true", "corrects nothing"),
        ("token,corrected_reduced\ns0-0@101,true", "that the finder does not give: s0-0@101"),
        ("token,corrected_reduced\ns0-0@100,maybe", "has maybe. Write true or false"),
        ("token,corrected_reduce\ns0-0@100,true", '"corrected_reduce" looks like a correction'),
    ],
)
def test_a_faulty_correction_is_refused(cli, sheet, message):
    Path("checked.csv").write_text(sheet)
    assert message in cli("probe", "--corrections", "checked.csv", status=1).stderr


@pytest.mark.parametrize(
    ("finder", "options", "where", "hint"),
    [
        ("phones", {}, "phone = 'IH'", "no phone is 'IH', and the nearest are IH0, IH1; --find"),
        ("phones", {}, "\"phone\" in ('t', 'd')", "no phone is 't', and the nearest are T;"),
        ("words", {}, "word = 'tset' AND speaker = 'ann'", "nearest are test"),
        ("words", {}, "speaker='bob'", "no speaker is 'bob', and there are ann"),
        ("phones", {"pattern": "IH"}, None, "--find arpabet=true"),
        ("phones", {"word": "Test"}, None, "no word is 'Test', and the nearest are test"),
        ("words", {"pattern": "tests"}, None, "the nearest are test"),
    ],
)
def test_a_selection_of_nothing_says_which_values_are_near(finder, options, where, hint):
    corpus = annotate([("ann", ["test:T EH1 S T", "visit:V IH1 Z IH0 T"])])
    found = find_candidates(corpus, finder, options).meeting(where, "outside")
    [reason] = found.dropped
    assert found.tokens.is_empty() and hint in reason


def test_a_word_without_length_is_no_token():
    corpus = annotate([("ann", ["test:T EH1 S T"])])
    instant = corpus.words.with_columns(end="start", label=pl.lit("a"))
    corpus.words = pl.concat([instant, corpus.words])
    found = find_candidates(corpus, "words", {})
    assert found.tokens.select("word", "phones").rows() == [("test", "T EH1 S T")]
    assert found.dropped == {"no length": 1}
