"""Corrected rates. `python -m benchmarks coding_rates` has the longer simulations."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from embstore.probes.coding.rates import estimate_rates
from embstore.probes.coding.suggesting import next_tokens
from tests.support.coding import population


def rates(tokens, codes, guesses, *by):
    found = estimate_rates(tokens, codes, guesses, by)
    return found.table.filter(pl.col("class") == "true"), " ".join(found.notes)


def test_the_estimate_is_that_of_ppi():
    tokens, codes, guesses, _ = population(0, bias=1, speakers=2000)
    y, (coded, rest) = codes["code"][:200].to_numpy(), np.split(guesses.held_out[:, 1], [200])
    weight = np.cov(y, coded, ddof=0)[0, 1] / (1 + 200 / 1800) / guesses.held_out[:, 1].var(ddof=1)
    expected = y.mean() + min(weight, 1) * (rest.mean() - coded.mean())
    assert rates(tokens, codes, guesses)[0]["rate"].item() == pytest.approx(expected)


def test_intervals_hold_the_truth_where_the_coder_is_biased():
    held, plain, widths = [], [], []
    for seed in range(60):
        tokens, codes, guesses, truth = population(seed, bias=3, tokens=1000, speakers=40)
        deaf = replace(guesses, held_out=0 * guesses.held_out)
        ours, alone = (rates(tokens, codes, each, "group")[0][1:] for each in (guesses, deaf))
        held += [
            low < truth[group] < high for group, low, high in ours["group", "low", "high"].rows()
        ]
        plain.append(ours["uncorrected"][1] - truth["b"])
        widths.append([(each["high"] - each["low"]).mean() for each in (ours, alone)])
    assert np.mean(held) >= 0.93 and np.mean(plain) > 0.1
    assert np.divide(*np.mean(widths, axis=0)) < 0.9


def test_chosen_codes_correct_nothing_and_count_for_themselves():
    tokens, codes, guesses, _ = population(0, speakers=200)
    picked = pl.when((pl.row_index() >= 200) & tokens["truth"] & (pl.row_index() % 4 == 0))
    more = codes.with_columns(code=pl.coalesce("code", picked.then(True)))
    assert rates(tokens, more, guesses)[0]["rate"].item() == pytest.approx(
        tokens["truth"].mean(), abs=0.04
    )
    for drawn in (None, "suggested"):
        table, notes = rates(tokens, more.with_columns(drawn=pl.lit(drawn, pl.String)), guesses)
        assert table["rate"].item() is None and table["uncorrected"].item() and "--sample" in notes


def test_the_interval_holds_where_many_tokens_of_one_class_were_picked():
    tokens, codes, guesses, _ = population(0, speakers=2000, skill=0, codes=400)
    more = codes.with_columns(code=pl.coalesce("code", pl.when(tokens["truth"]).then(True)))
    low, high = rates(tokens, more, guesses)[0]["low", "high"].row(0)
    assert low < tokens["truth"].mean() < high


def test_skipped_tokens_widen_the_interval_and_then_withhold_it():
    tokens, codes, guesses, _ = population(0, speakers=2000, skill=0, codes=1000, tokens=5000)

    def skipping(rows):
        hard = (pl.row_index() < rows) & pl.col("code")
        return rates(tokens, codes.with_columns(code=pl.when(~hard).then("code")), guesses)

    table, notes = skipping(350)
    assert table["rate"].item() + 0.06 < tokens["truth"].mean() < table["high"].item()
    assert "widened" in notes
    table, notes = skipping(600)
    assert table["rate"].item() is None and "Code them" in notes


def test_a_draw_from_some_speakers_is_no_random_draw():
    tokens, codes, guesses, _ = population(0)
    table, notes = rates(tokens.sort("group"), codes, guesses)
    assert table["rate"].item() is None and 'spread over "speaker"' in notes


def test_a_small_group_has_no_rate():
    tokens, codes, guesses, _ = population(0)
    table, notes = rates(tokens.with_columns(few=pl.row_index() % 20 == 0), codes, guesses, "few")
    assert table["rate"].is_null().to_list() == [False, False, True] and "few = true" in notes


def test_the_next_random_tokens_owe_nothing_to_the_coder():
    tokens, codes, guesses, _ = population(0, tokens=400)
    blind = next_tokens(tokens, codes, None)
    guesses = replace(guesses, covariance=lambda rows: np.eye(len(rows)))
    chosen = next_tokens(tokens, codes, guesses)
    assert chosen.filter(drawn="random")["row"].equals(blind["row"][:10])
    assert chosen["row"].n_unique() == 40 and chosen["row"].min() >= 200
    suggested = chosen.filter(drawn="suggested")["row"]
    assert guesses.probability[suggested].mean() < guesses.probability.mean() - 0.15
