"""From audio to results with a tiny model, by the docs' own commands."""

import json
import shlex
from pathlib import Path

import polars as pl
import pytest

import embstore
from tests.support.corpora import noise, write_audio
from tests.support.docs import commands, example
from tests.support.planted import WORDS, cluster_corpus, write_corpus
from tests.support.stores import annotate

pytestmark = pytest.mark.usefixtures("brief_training")


@pytest.fixture
def model(tiny_model):
    return "--model", tiny_model(), "--layers", "1"


@pytest.mark.usefixtures("empty_figures")  # test_study.py renders them.
def test_ingest_encodes_what_the_study_uses_and_the_report_says_how_to_add_the_rest(cli, model):
    corpus = cluster_corpus(8, 1, tokens=12, words=[*WORDS["nd"], *WORDS["nt"]])
    write_corpus(Path("CORPUS"), corpus)
    write_corpus(Path("CORPUS"), annotate([("s0", ["no:N OW1", "cluster:K L AH1 S T ER0"])]))
    ingest, study = commands("studies.md")
    cli(*ingest, *model)
    store = embstore.open()
    [features] = store.sets("group-norm")
    assert set(store.index(features)["utterance"]) == set(corpus.utterances["utterance"])
    assert (store.utterances.height, features.layers) == (9, (1,))

    cli(*study)
    before = json.loads(Path("ccr-results/run.json").read_text())
    advice = dict.fromkeys(each["command"] for each in before["not_run"] if each["command"])
    assert len(advice) == 4
    for command in advice:
        assert command in Path("ccr-results/report.html").read_text()
        cli(*shlex.split(command.replace("FOLDER", str(model[1].parent)))[1:])
    cli(*study)
    after = json.loads(Path("ccr-results/run.json").read_text())
    assert not any(each["command"] for each in after["not_run"])
    added = [each for each in after["probes"] if each not in before["probes"]]
    variants = {f"group-norm:{name}" for name in ("untrained", "clips", "cutoff")}
    assert {each["model"] for each in added} == {"logmel", *variants}
    assert {tuple(each["layers"]) for each in added if each["model"] in variants} == {(1,)}
    assert after["new_fits"] <= 4 * len(added)
    assert {"other_features.png", "gating_cutoff.png"} < set(after["files"])

    cli(*commands("probes.md", "--window CC")[0])
    assert set(pl.read_csv("results/ccr-detection/scores.csv")["window"]) == {"CC", "C1:50%"}


def test_the_ing_recipe(cli, model):
    stems = {"walk": "W AO1 K", "talk": "T AO1 K", "go": "G OW1", "be": "B IY1", "see": "S IY1"}
    endings = ("ing:{} IH0 NG", "ing:{} IH0 N", "in':{} AH0 N")
    words = [stem + ending.format(phones) for stem, phones in stems.items() for ending in endings]
    others = ["thing:TH IH1 NG", "anything:EH1 N IY0 TH IH2 NG", "begin:B IH0 G IH1 N"]
    write_corpus(Path("CORPUS"), annotate([(f"s{n}", words + others) for n in range(6)]))
    Path("ing.toml").write_text(example("recipes.md", "toml"))
    ingest, study = commands("recipes.md")
    cli(*ingest, *model)
    cli(*study)
    assert pl.read_csv("ing-results/counts_variants.csv").rows() == [
        ("N", 60, 30, 5, 6),
        ("NG", 30, 30, 5, 6),
        ("all", 90, 60, 5, 6),
    ]
    assert "New words minus the same words" in Path("ing-results/report.html").read_text()


def test_a_sheet_of_coded_tokens_needs_no_alignment(cli, model):
    rows = [example("probes.md", "csv")]
    for number in range(1, 7):
        write_audio(Path(f"AUDIO/interview0{number}.wav"), noise(40, number))
        times = [(start, start + 0.08) for start in (13, 13.5, 14, 14.5)] if number > 1 else []
        rows += [
            f"interview0{number},s{number},{start},{end},{('tap', 'trill')[n % 2]}\n"
            for n, (start, end) in enumerate(times)
        ]
    Path("tokens.csv").write_text("".join(rows))
    ingest, probe = commands("probes.md", "AUDIO")
    cli(*ingest, *model)
    utterances = embstore.open().utterances
    assert (utterances["end"] - utterances["start"]).max() < 7
    assert "variant (2 classes) in 22 tokens from 6 speakers" in cli(*probe).stdout

    pl.read_csv("tokens.csv").select(
        "start", "end", audio="AUDIO/" + pl.col("recording") + ".wav"
    ).write_csv("as-corpus.csv")
    assert "--tokens" in cli("ingest", "as-corpus.csv", *model, status=1).stderr
