"""Folds by another unit than the speaker, a reader's own metadata, and a cap on each class."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from embstore.probes.analysis.cautions import cautions
from embstore.probes.design.experiments import design_study
from embstore.probes.output.printout import probe_blocks
from embstore.probes.output.report.methods import methods
from embstore.probes.recipes.one_probe import probe_recipe
from embstore.schemas.errors import InputError
from tests.support.tabular import analysed, tabular_store

TOKENS = 160
ROWS = np.arange(TOKENS)
TAKES = {"take": [f"t{each}" for each in ROWS // 8]}
BY_TAKE = {"classifier": "logistic", "folds": {"by": "take"}}


def store_of(speakers, labels, **columns):
    vectors = np.random.default_rng(0).standard_normal((TOKENS, 1, 4))
    vectors[:, 0, 0] += 2 * labels
    return tabular_store(vectors, speakers, y=labels, **TAKES, **columns)


def designed(store, **keys):
    recipe = probe_recipe("ccr-detection", 0, **{"tokens": "utterances", "label": "y"} | keys)
    designs, not_run = design_study(store, recipe)
    return designs[0] if designs else not_run[0].reason


def test_one_speaker_is_refused_with_the_remedy_and_then_held_out_by_another_unit():
    store = store_of([0] * TOKENS, ROWS % 2)
    assert "--folds-by recording" in designed(store)
    analysis = analysed(store, BY_TAKE | {"label": "y"})
    [curve] = analysis.run.probed
    takes = curve.design.tokens["take"]
    for split in curve.splits:
        assert not set(takes.filter(split.train)) & set(takes.filter(split.test))
        for inner in curve.design.inner_splits(split):
            own = takes.filter(split.train)
            assert not set(own.filter(inner.train)) & set(own.filter(inner.test))
    # Every take has both classes equally, so the score is a mean of the takes' accuracies.
    right = (curve.predicted[0] == curve.design.targets).reshape(-1, 8).mean(axis=1)
    expected = 2 * 2.093 * np.sqrt(1.5 * right.var(ddof=1) / 20)
    mean = analysis.main(curve).mean
    assert mean.high - mean.low == pytest.approx(expected, rel=0.15)
    assert "new takes from the same speakers" in cautions(analysis, curve.design)[0]
    text = " ".join(map(str, [*probe_blocks(analysis), *methods(analysis.run)]))
    assert "intervals over takes" in text and "resamples of takes" in text
    assert not re.search("(over|training|of) speakers|no speaker", text)


def test_the_speaker_can_be_the_label_but_not_with_folds_by_speaker():
    store = store_of(ROWS % 2, ROWS % 2)
    with pytest.raises(InputError, match="--folds-by recording"):
        designed(store, label="speaker")
    with pytest.raises(InputError, match="test tokens' labels"):
        designed(store, label="speaker", folds_by="take", normalise="speaker")
    analysis = analysed(store, BY_TAKE | {"label": "speaker"})
    assert analysis.main(analysis.run.probed[0]).mean.low > 0.7


def test_where_folds_share_speakers_the_speaker_is_a_baseline():
    analysis = analysed(store_of(ROWS % 4, ROWS % 2), BY_TAKE | {"label": "y"})
    scores = {curve.model: analysis.main(curve).mean.value for curve in analysis.run.curves}
    assert scores["speaker alone"] == scores["all baselines together"] == 1


def test_a_unit_that_holds_whole_speakers_generalises_to_new_ones():
    design = designed(store_of(ROWS // 4, ROWS % 2), folds_by="take")
    assert design.scope == "new takes, whose speakers are new too"


def test_tokens_without_a_unit_are_left_out():
    visit = [None if each < 10 else each % 9 for each in ROWS.tolist()]
    design = designed(store_of(ROWS % 8, ROWS % 2, visit=visit), folds_by="visit")
    assert design.sample.dropped == {"no visit": 10}


def test_a_readers_metadata_gives_labels_and_groups_and_leaves_the_store_alone():
    store = store_of(ROWS // 8, ROWS % 2)
    rows = "".join(f"s{n},{'ab'[n % 2]}\n" for n in range(1, 21))
    Path("mine.csv").write_text(f"speaker,town\n{rows}")
    design = designed(store, metadata="mine.csv", label="town")
    assert design.sample.dropped == {"no label": 8}
    assert "no row for 1 speaker: s0" in design.sample.caveat
    assert "unmatched rows for 1 speaker: s20" in design.sample.caveat
    assert dict(design.tokens.select("speaker", "town").rows())["s3"] == "b"
    analysis = analysed(store, {"label": "y", "classifier": "logistic", "metadata": "mine.csv"})
    assert [(each.column, each.value) for each in analysis.subgroups] == [
        ("town", "a"),
        ("town", "b"),
    ]
    assert "town" not in store.utterances
    Path("mine.csv").write_text("speaker,take\ns1,x\n")
    with pytest.raises(InputError, match="repeats the corpus's column take"):
        designed(store, metadata="mine.csv")


def test_a_cap_takes_so_many_of_each_class_spread_over_speakers():
    speakers = np.where(ROWS < 100, 0, 1 + ROWS // 6)
    store = store_of(speakers, ROWS % 2, size=ROWS * 1.0)
    tokens = designed(store, cap=11).tokens
    assert tokens["y"].unique_counts().to_list() == [11, 11]
    assert tokens.select(pl.len().over("y", "speaker").max()).item() == 1
    assert designed(store, cap=30, label="size").tokens.height == 30
