import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from embstore.probes.design.folds import TooLittleData, make_splits, require_enough
from embstore.probes.design.sampling import balance, cap
from embstore.probes.recipes.recipe import Folds


def random_tokens(seed, count=400, speakers=20):
    random = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "token": [f"t{number}" for number in range(count)],
            "speaker": (random.zipf(1.3, count) % speakers).astype(str),
            "cluster": random.choice(["nd", "st"], count),
            "reduced": random.random(count) < 0.35,
        }
    )


def test_a_cap_spreads_over_speakers_and_ignores_row_order():
    tokens = random_tokens(0)
    capped = cap(tokens, ["cluster"], 12, seed=1)
    sizes = capped.group_by("cluster").agg(pl.len(), pl.col("speaker").n_unique())
    assert sizes.drop("cluster").rows() == [(12, 12), (12, 12)]
    assert cap(tokens.reverse(), ["cluster"], 12, seed=1).equals(capped)
    assert not cap(tokens, ["cluster"], 12, seed=2).equals(capped)


def test_balancing_keeps_as_much_as_it_can():
    tokens = random_tokens(0).filter((pl.col("cluster") == "nd") | pl.col("reduced"))
    rarer = tokens.filter(cluster="nd", reduced=True).height
    sizes = balance(tokens, "reduced", ["cluster"], 1).group_by("cluster", "reduced").len()
    assert sorted(sizes.rows()) == [("nd", False, rarer), ("nd", True, rarer)]


@settings(max_examples=25)
@given(st.integers(0, 10_000), st.integers(8, 60))
def test_no_speaker_is_on_both_sides_of_a_fold(seed, speakers):
    tokens = random_tokens(seed, speakers=speakers)
    for split in make_splits(tokens, tokens["reduced"], Folds(), seed):
        test, train = tokens.filter(split.test), tokens.filter(split.train)
        assert not set(test["speaker"]) & set(train["speaker"])
        assert set(test["reduced"]) == {True, False}


def test_strata_that_are_all_smaller_than_the_count_of_folds_still_give_folds():
    tokens = pl.DataFrame({"speaker": range(12)})
    splits = make_splits(tokens, tokens["speaker"] // 3, Folds(), 0)
    assert [split.test.sum() for split in splits] == [3] * 4


def test_too_few_speakers_is_an_error_with_the_counts():
    tokens = random_tokens(0, speakers=3)
    with pytest.raises(TooLittleData, match="400 tokens from 3 speakers"):
        require_enough(tokens["reduced"], tokens["speaker"], 4)
