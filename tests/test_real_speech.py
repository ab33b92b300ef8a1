"""Pretrained models on real speech."""

import shutil
from pathlib import Path

import polars as pl
import pytest
import soundfile

import embstore
from embstore.ingest.corpora import read_corpus
from embstore.ingest.demo.synthesis import synthesise_corpus
from tests.support.models import PlainModel, worst_error


@pytest.mark.parametrize("model", ["facebook/wav2vec2-base-960h", "openai/whisper-tiny"])
def test_stored_values_are_within_the_bound(cli, test_data, model):
    source = next((test_data / "librispeech/909").glob("*.opus"))
    wave, rate = soundfile.read(source, dtype="float32")
    assert rate == 16_000
    shutil.copy(source, "a.opus")
    Path("rows.csv").write_text("utterance,audio,start,end\nwhole,a.opus,,\nshort,a.opus,5,6\n")
    cli("ingest", "rows.csv", "--model", model)
    store, plain = embstore.open(), PlainModel(model)
    assert worst_error(store.hidden(model, "whole"), plain(wave)) < 1e-3
    assert worst_error(store.hidden(model, "short"), plain(wave[80_000:96_000])) < 1e-3


def test_the_ccr_finder_agrees_with_the_reference_counts(test_data):
    corpus = read_corpus(test_data / "librispeech")
    assert (corpus.utterances.height, corpus.failures) == (251, [])
    tokens = embstore.find_tokens(corpus, "ccr", suffixed=True)
    assert tokens.filter(word="and").height == 231
    assert tokens.filter(pl.col("morphology") != "past").height == pytest.approx(524, abs=3)


def test_the_demo_leaves_a_store_and_a_figure(cli, tiny_model, brief_training):
    synthesise_corpus(Path("demo/corpus"), speakers=8, sentences=5)
    assert "synthetic" in cli("demo", "--model", tiny_model()).stdout
    assert embstore.find_tokens(embstore.open("demo/store"), "ccr").height == 80
    assert set(pl.read_csv("demo/results/scores.csv")["window"]) == {"CC", "C1:50%"}
    assert Path("demo/results/accuracy_by_layer.png").exists()
