from pathlib import Path

import numpy as np
import polars as pl
import pytest
import scipy.linalg
from sklearn.decomposition import PCA

import embstore
from embstore import InputError
from embstore.probes.analysis.measures import cca, cka, mutual_information
from embstore.probes.design.needs import study_needs
from tests.support.distances import plain_abx, plain_distances
from tests.support.shared_store import plain_means, plain_windows, write_shared_store


def layers_of(*vectors):
    vectors = [each.astype(np.float32) for each in vectors]
    return vectors, [], 0


@pytest.fixture
def related():
    random = np.random.default_rng(0)
    first = random.standard_normal((200, 6)) * np.arange(1, 7) + 3
    return first, first[:, :4] @ random.standard_normal((4, 9)) + 3 * random.standard_normal(
        (200, 9)
    )


def test_cka_equals_the_normalised_hsic_of_centred_kernels(related):
    centring = np.eye(200) - 1 / 200
    k, l = (centring @ each @ each.T @ centring for each in related)  # noqa: E741
    expected = np.trace(k @ l) / np.sqrt(np.trace(k @ k) * np.trace(l @ l))
    np.testing.assert_allclose(
        cka.measure(*layers_of(*related)), [[1, expected], [expected, 1]], rtol=1e-5
    )


def test_cca_equals_the_generalised_eigenproblem(related):
    x, y = (each - each.mean(0) for each in related)
    squares, directions = scipy.linalg.eigh(x.T @ y @ np.linalg.solve(y.T @ y, y.T @ x), x.T @ x)
    weights = np.abs((x @ directions).T @ x).sum(1)
    expected = weights @ np.sqrt(squares) / weights.sum()
    np.testing.assert_allclose(cca.measure(*layers_of(*related))[0], [1, expected], rtol=1e-5)


def test_cca_does_not_call_wide_unrelated_layers_the_same():
    first, second = np.random.default_rng(0).standard_normal((2, 300, 768))
    assert cca.measure(*layers_of(first, second))[0, 1] == pytest.approx(0.27, abs=0.03)
    with pytest.raises(InputError, match="20 tokens, and has 15"):
        cca.measure(*layers_of(first[:15]))


def test_mutual_information_is_that_of_two_gaussians():
    x, noise = np.random.default_rng(0).standard_normal((2, 3000, 1))
    information = mutual_information.measure(*layers_of(x, 0.8 * x + 0.6 * noise, noise))
    np.testing.assert_allclose(information[0, 1:], [-0.5 * np.log(1 - 0.8**2), 0], atol=0.03)


RECIPE = """name = "mine"
[[measure]]
name = "vowels"
kind = "abx"
tokens = "triphones.item"
on = "#phone"
by = ["prev-phone"]
across = "speaker"
metric = "dtw"
"""


@pytest.fixture
def phones():
    """Some of those in ./store, which a ZeroSpeech item file lists."""
    write_shared_store(Path("store"))
    tokens = embstore.find_tokens("store", "phones", where="speaker < 'voice03'")[::3]
    columns = ["recording", "phone_start", "phone_end", "phone", "previous", "following", "speaker"]
    lines = [" ".join(map(str, row)) for row in tokens.select(columns).rows()]
    header = "#file onset offset #phone prev-phone next-phone speaker"
    Path("triphones.item").write_text("\n".join([header, *lines]) + "\n")
    return tokens.with_columns(start="phone_start", end="phone_end")


def test_a_recipe_of_measures_alone_takes_an_item_file(cli, phones):
    Path("mine.toml").write_text(RECIPE)
    assert "by prev-phone; across speaker" in cli("study", "mine.toml", "--layers", 2).stdout
    frames = [each[:, 2] for each in plain_windows(phones)]
    distances = plain_distances(frames, frames, "dtw")
    expected = plain_abx(distances, phones, "phone", ["previous"], ["speaker"])
    assert Path("results/mine/report.html").read_text().count("<img") == 1
    tables = embstore.load_results("results/mine").tables
    pairs = tables["measure_vowels.pairs"].select("a", "b", "abx").rows()
    assert {(a, b): score for a, b, score in pairs} == pytest.approx(expected)
    assert tables["measure_vowels"]["abx"].item() == pytest.approx(np.mean([*expected.values()]))
    ((model, tokens),) = [
        (e.model, e.tokens) for e in study_needs(embstore.open("store"), "mine.toml", ["m"])
    ]
    assert (model, tokens.height) == ("m", phones.height)


def test_the_projection_is_of_the_chosen_tokens_means(cli, phones):
    where = "speaker = 'voice01'"
    cli("measure", "projection", "--tokens", "triphones.item", "--where", where, "--out", "out")
    points = pl.read_csv("out/measure_projection.tokens.csv").filter(layer=1)
    own = phones.filter(speaker="voice01").sort("token")
    assert points["label"].equals(own["phone"]) and Path("out/projection.png").exists()
    expected = PCA(2).fit_transform(plain_means(own)[:, 1])
    np.testing.assert_allclose(points.select("x", "y"), expected, atol=1e-4)


@pytest.mark.parametrize(
    "kind, keys, message",
    [
        ("cka", {"by": "speaker"}, "cka takes no key by"),
        ("abx", {"by": "speaker", "across": "speaker"}, "only once in label, by and across"),
        ("abx", {"on": "vowel"}, "has no column vowel"),
        ("abx", {"where": "phone = 'T'"}, "no triple within speakers or across speakers"),
        ("abx", {"where": "phone = 'x'"}, "There are no tokens"),
        ("abx", {"cap": 0}, "cap: Input should be greater"),
    ],
)
def test_a_measure_that_cannot_be_taken_says_why(phones, kind, keys, message):
    with pytest.raises(InputError, match=message):
        embstore.measure("store", kind, "phones", **keys)


def test_a_report_shows_measures_with_their_own_tokens_and_an_experiments(cli, phones):
    Path("mine.toml").write_text(
        RECIPE + '[[measure]]\nname = "plane"\nkind = "projection"\nexperiment = "words"\n'
        '[[experiment]]\nname = "words"\ntokens = "words"\nlabel = "word"\nwindows = ["word"]\n'
        'layers = "1"\nclassifier = "logistic"\nbaselines = []\n'
    )
    cli("study", "mine.toml", "--out", "out")
    assert Path("out/report.html").read_text().count("<img") == 3
    assert set(pl.read_csv("out/measure_plane.tokens.csv")["label"]) == {"hand", "test"}
    assert pl.read_csv("out/measure_vowels.csv")["layer"].to_list() == [1, 2]
