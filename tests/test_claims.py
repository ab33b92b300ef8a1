"""A finding claims a gain only where a model knows more than all baselines together."""

import os
import re

import numpy as np
import pytest

from embstore.probes.fit.curve import JOINT
from embstore.probes.output.report.findings import sentences
from embstore.probes.output.report.sections import difference_table
from tests.support.tabular import analysed, tabular_store

RUNS = int(os.environ.get("EMBSTORE_TEST_CLAIMS", 3))
"""Each takes the next of the ways in which duration and word make the label."""
TOKENS, WORDS, FEATURES = 400, 10, 24
SPEAKERS = np.arange(TOKENS) % 40
LINEAR = {"label": "y", "classifier": "logistic"}


def confounded(seed, cue=0):
    """Duration and word make the label, and the features hold those two and any cue."""
    random = np.random.default_rng(seed)
    z, words = random.uniform(-1.7, 1.7, TOKENS), random.integers(WORDS, size=TOKENS)
    leaning = np.linspace(-1.2, 1.2, WORDS)[words]
    odds = [2 * (z + leaning), 100 * (z + leaning), 3 * z * np.sign(leaning)][seed % 3]
    noise = random.logistic(size=TOKENS)
    vectors = 0.1 * random.standard_normal((TOKENS, 1, FEATURES))
    vectors[:, 0] += random.standard_normal((WORDS, FEATURES))[words]
    vectors[:, 0] += z[:, None] * random.standard_normal(FEATURES)
    vectors[:, 0, 0] += cue * (odds + noise > 0)
    columns = {"y": odds + noise > 0, "word": [f"w{each}" for each in words]}
    return tabular_store(vectors, SPEAKERS, 0.08 * np.exp(0.4 * z), **columns)


def claims_a_gain(analysis):
    [finding] = sentences(analysis, analysis.run.designs[0])
    assert "the model adds" in finding
    return bool(re.search("is better|a clear gain", finding))


def test_no_gain_is_claimed_for_features_that_hold_only_the_baselines():
    classifier = os.environ.get("EMBSTORE_TEST_CLASSIFIER", "logistic")
    runs = (analysed(confounded(n), {"label": "y", "classifier": classifier}) for n in range(RUNS))
    claims = list(map(claims_a_gain, runs))
    print(f"{sum(claims)} of {RUNS} runs claimed a gain: {np.flatnonzero(claims)}")
    assert np.mean(claims) <= 0.07


@pytest.mark.parametrize("seed", [0, 2])
def test_a_cue_beyond_the_baselines_is_claimed(seed):
    analysis = analysed(confounded(seed, cue=0.4), LINEAR)
    [curve] = analysis.run.probed
    assert claims_a_gain(analysis)
    assert analysis.added(curve).low > 0
    *singles, joint = (analysis.main(c).mean.value for c in analysis.run.baselines(curve))
    assert analysis.run.joint(curve).model == JOINT
    assert joint > max(singles) + 0.03


def test_a_model_that_is_worse_than_the_baselines_can_still_add_to_them():
    random = np.random.default_rng(0)
    z, cue = random.standard_normal((2, TOKENS))
    vectors = random.standard_normal((TOKENS, 1, FEATURES))
    vectors[:, 0, 0] = cue
    store = tabular_store(vectors, SPEAKERS, 0.1 * np.exp(0.2 * z), y=300 + 50 * (2 * z + cue))
    analysis = analysed(store, {"label": "y", "classifier": "ridge"})
    [curve] = analysis.run.probed
    assert analysis.margin(curve).high < 0
    assert analysis.added(curve).value == pytest.approx(1 - 2 / np.sqrt(5), abs=0.03)


def test_the_whole_tokens_duration_is_no_gain_in_a_window_on_a_part_of_it():
    random = np.random.default_rng(0)
    z = random.uniform(-1.7, 1.7, TOKENS)
    vectors = random.standard_normal((TOKENS, 1, 4)) + 9 * z[:, None, None]
    store = tabular_store(vectors, SPEAKERS, 0.3)
    times = {"CC_start": 0.0, "C1_start": 0.0, "C1_end": 0.06, "CC_end": 0.1 * np.exp(0.3 * z)}
    tokens = store.utterances.select("utterance").with_columns(y=z > 0, **times)
    tokens.write_csv("tokens.csv")
    analysis = analysed(store, LINEAR | {"tokens": "tokens.csv", "windows": ["C1"]})
    [curve] = analysis.run.probed
    assert analysis.main(curve).mean.value > 0.95
    assert not claims_a_gain(analysis)


@pytest.mark.parametrize("known", ["C1", "CC", "a cue"])
def test_a_gain_on_a_part_that_is_all_of_some_tokens_holds_against_either_duration(known):
    """A reduced cluster is all C1. One duration hints at that, and the other does not."""
    random = np.random.default_rng(0)
    reduced, seconds = random.random(TOKENS) < 0.5, random.uniform(0.1, 0.2, TOKENS)
    ends = {"CC": seconds, "C1": np.where(reduced, seconds, 0.7 * seconds)}
    if known == "CC":
        ends = {"C1": 0.7 * seconds, "CC": np.where(reduced, 0.7 * seconds, seconds)}
    held = np.log(ends[known]) if known in ends else reduced
    store = tabular_store(random.normal(held[:, None, None], 0.01, (TOKENS, 1, 4)), SPEAKERS, 0.3)
    times = {"CC_start": 0.0, "C1_start": 0.0, "CC_end": ends["CC"], "C1_end": ends["C1"]}
    store.utterances.select("utterance").with_columns(y=reduced, **times).write_csv("tokens.csv")
    analysis = analysed(store, LINEAR | {"tokens": "tokens.csv", "windows": ["C1"]})
    assert analysis.main(analysis.run.probed[0]).mean.value > 0.7
    assert claims_a_gain(analysis) == (known == "a cue")


def test_two_durations_do_not_show_the_baseline_which_tokens_lack_a_part():
    random = np.random.default_rng(0)
    reduced, seconds = random.random(TOKENS) < 0.5, random.uniform(0.1, 0.2, TOKENS)
    store = tabular_store(random.standard_normal((TOKENS, 1, 4)), SPEAKERS, 0.3)
    ends = {"CC_end": seconds, "C1_end": np.where(reduced, seconds, seconds / 2)}
    tokens = store.utterances.select("utterance").with_columns(CC_start=0.0, C1_start=0.0, **ends)
    tokens.with_columns(y=reduced).write_csv("tokens.csv")
    run = analysed(store, LINEAR | {"tokens": "tokens.csv", "windows": ["C1", "CC"]}).run
    np.testing.assert_array_equal(*(run.joint(curve).predicted for curve in run.probed))
    assert [len(run.joints(curve)) for curve in run.probed] == [2, 1]


@pytest.mark.parametrize(
    ("column", "values", "name"),
    [
        ("sample_rate", [8000, 16000], "sample rate"),
        ("previous", ["AH", "IY"], "preceding context"),
    ],
)
def test_a_label_of_the_recording_or_the_context_is_exposed(column, values, name):
    labels = SPEAKERS % 2
    vectors = np.random.default_rng(0).standard_normal((TOKENS, 1, 4)) + 3 * labels[:, None, None]
    store = tabular_store(vectors, SPEAKERS, y=labels, **{column: np.take(values, labels)})
    analysis = analysed(store, LINEAR)
    scores = {curve.model: analysis.main(curve).mean.value for curve in analysis.run.curves}
    assert scores[f"{name} alone"] == scores[JOINT] == 1
    assert not claims_a_gain(analysis)


def test_a_measurement_is_a_baseline_by_its_size_and_one_sample_rate_is_none():
    pitch, noise = np.random.default_rng(0).normal(200, 30, (2, TOKENS))
    columns = {"y": pitch > 200, "pitch": pitch, "sample_rate": [16000] * TOKENS}
    store = tabular_store(noise[:, None, None], SPEAKERS, **columns)
    analysis = analysed(store, LINEAR, LINEAR | {"name": "z", "baselines": ["pitch"]})
    scores = {curve.model: analysis.main(curve).mean.value for curve in analysis.run.curves}
    assert min(scores["pitch alone"], scores[JOINT]) > 0.95
    assert "sample rate alone" not in scores


def test_the_layer_is_chosen_without_the_test_fold():
    """Layer 2 is good for everyone. Then layer 3 is made perfect for one fold alone."""
    random = np.random.default_rng(0)
    labels, vectors = random.integers(2, size=TOKENS), random.standard_normal((TOKENS, 3, 4))
    vectors[:, 1:, 0] += labels[:, None] * [2, 1]
    analysis = analysed(tabular_store(vectors, SPEAKERS, y=labels), LINEAR)
    [curve] = analysis.run.probed
    assert curve.best.picks == [2] * 4
    assert analysis.main(curve.best).mean == analysis.main(curve).layers[1]
    assert "chosen on training speakers (layer 2)" in sentences(analysis, curve.design)[0]
    tested = curve.splits[0].test
    vectors[tested, 2, 0], vectors[tested, 1] = 1.5 * labels[tested], 0
    [changed] = analysed(tabular_store(vectors, SPEAKERS, y=labels), LINEAR).run.probed
    assert changed.best.picks[0] == changed.beside.picks[0] == 2


def test_every_window_has_its_finding_and_every_label_its_comparison():
    random = np.random.default_rng(0)
    a, b = random.integers(2, size=(2, TOKENS))
    vectors = random.standard_normal((TOKENS, 1, 4)) + a[:, None, None]
    both = {"labels": ["a", "b"], "classifier": "logistic", "windows": ["utterance:50%"]}
    analysis = analysed(
        tabular_store(vectors, SPEAKERS, a=a, b=b),
        both | {"windows": ["utterance", "utterance:50%"]},
        both | {"name": "shuffled", "scramble": "token"},
        comparison=[{"title": "gap", "experiment": "x", "minus": "shuffled"}],
    )
    starts = [each.partition(",")[0] for each in sentences(analysis, analysis.run.designs[0])]
    assert starts == ["On utterance", "On utterance:50%"]
    gaps = {on: float(gap.split()[0]) for _, on, gap in difference_table(analysis, ["gap"]).rows}
    assert list(gaps) == [f"{label}, utterance{end}" for label in "ab" for end in ("", ":50%")]
    assert gaps["a, utterance"] > 20 > 10 > abs(gaps["b, utterance"])
