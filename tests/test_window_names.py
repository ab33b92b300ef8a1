"""A window's name in the results is one that `--window` takes."""

from pathlib import Path

import polars as pl
import pytest

import embstore
from embstore.probes.recipes.recipe import Experiment
from tests.support.planted import cluster_corpus
from tests.support.stores import random_states, write_store


def named(**keys):
    return Experiment(name="x", tokens="ccr", label="reduced", **keys).named_windows


@pytest.fixture
def store():
    corpus = cluster_corpus(8, 2)
    return write_store(Path("store"), vars(corpus), random_states(corpus.utterances))


@pytest.mark.parametrize("test_window", [None, "CC"])
def test_a_name_stands_for_its_own_windows_in_any_experiment(test_window):
    keys = {"test_window": test_window, "shifts_ms": [-20, 0, 10]}
    found = named(windows=["CC", "C1:25-75%", "C1:30ms"], **keys)
    assert len(found) == 9
    assert named(windows=list(found)) == named(windows=list(found), **keys) == found
    if test_window:
        assert found["C1:30ms>CC-20ms"] == ("C1:30ms-20ms", "CC-20ms")


@pytest.mark.parametrize("shift_ms", [-300, 20])
def test_a_shift_moves_both_boundaries_within_the_utterance(store, shift_ms):
    tokens = embstore.find_tokens(store, "ccr")
    moved = tokens.with_columns((pl.col("C1_start", "C1_end") + shift_ms / 1000).clip(0))
    expected = store.pool("made-up", moved, "C1:50%").drop_vars(["C1_start", "C1_end"])
    shifted = store.pool("made-up", tokens, f"C1:50%{shift_ms:+}ms")
    assert shifted.drop_vars(["C1_start", "C1_end"]).equals(expected)


def test_probe_takes_the_names_that_it_writes(cli, store):
    names = ["CC+10ms", "C1>CC-20ms"]
    windows = [f"--window={name}" for name in names]
    cli("probe", *windows, "--layers", "1", "--classifier", "logistic", "--out", "out")
    assert set(pl.read_csv("out/scores.csv")["window"]) == set(names)


@pytest.mark.parametrize(
    ("window", "message"),
    [
        ("C1+10ms>CC", "shift last"),
        ("utterance+10ms", "whole utterance"),
        ("CC+10", "not a window"),
    ],
)
def test_an_unclear_name_is_refused(cli, window, message):
    assert message in cli("probe", "--window", window, status=2).stderr
