"""The vowel study, and what it brings: flattened frames, joins, the SVM and measures."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn.metrics.pairwise import cosine_distances
from sklearn.model_selection import GridSearchCV, StratifiedGroupKFold
from sklearn.preprocessing import MinMaxScaler
from sklearn.svm import SVC

import embstore
from embstore.probes.analysis.measures import cka
from tests.support.corpora import noise, write_aligned, write_audio
from tests.support.distances import plain_abx

VOWELS = {"IY1": (300, 2300), "EH1": (550, 1800), "AA1": (700, 1200), "UW1": (350, 1000)}
SHORTER = {
    "C = [0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4, 4.5, 5]": "C = [0.5, 5]",
    'layers = "conv0-conv6"': 'layers = "conv0,conv6"',
}
GRID = {"C": [0.5, 5], "gamma": ["scale", "auto"], "kernel": ["linear", "poly", "rbf"]}


def write_vowels(path, random):
    """Five noisy pairs of tones. The last is too long for the study."""
    labels = [*random.permutation(list(VOWELS)), "IY1"]
    lengths = [*random.integers(1500, 2001, size=4), 2400]
    wave, rows = noise(1.1, int(random.integers(1000))), []
    for place, (label, length) in enumerate(zip(labels, lengths, strict=True)):
        start, times = 800 + 3200 * place, np.arange(length) / 16_000
        for hertz in np.array(VOWELS[label]) * random.uniform(0.7, 1.3):
            wave[start : start + length] += 0.05 * np.sin(2 * np.pi * hertz * times)
        rows.append((start / 16_000, (start + length) / 16_000, str(label)))
    write_aligned(path, 1.1, {"words": [(a, b, "oh") for a, b, _ in rows], "phones": rows})
    write_audio(path, wave)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, cli, tiny_model):
    pytest.importorskip("parselmouth")
    folder, random = tmp_path_factory.mktemp("vowels"), np.random.default_rng(0)
    for speaker in range(8):
        for sentence in ("sa1", "sx1"):
            write_vowels(folder / f"corpus/s{speaker}/{sentence}.wav", random)
    recipe = cli("study", "vowels", "--show").stdout
    for old, new in SHORTER.items():
        assert old in recipe
        recipe = recipe.replace(old, new)
    (folder / "vowels.toml").write_text(recipe)
    where = ["--store", folder / "store", "--model", tiny_model()]
    cli("ingest", folder / "corpus", "--for", folder / "vowels.toml", *where)
    cli("study", folder / "vowels.toml", "--store", folder / "store", "--out", folder / "results")
    return folder


def study(cli, folder, *changes, added="", status=0):
    recipe = (folder / "vowels.toml").read_text()
    for old, new in changes:
        assert old in recipe
        recipe = recipe.replace(old, new)
    Path("mine.toml").write_text(recipe + added)
    return cli("study", "mine.toml", "--store", folder / "store", "--out", "mine", status=status)


def tokens_of(folder):
    return pl.read_parquet(folder / "results/tokens.parquet").filter(experiment="convolutions")


def test_the_study_leaves_its_tables_and_figures(folder):
    results = folder / "results"
    sample = pl.read_csv(results / "counts_vowels.csv")
    assert sample["before sampling"].to_list() == [16, 16, 16, 32, 80]
    assert sample["mean samples"][-1] == pytest.approx(tokens_of(folder)["samples"].mean())
    assert sample["tokens"][-1] == 64
    assert pl.read_csv(results / "measure_information.csv")["layer"].to_list() == ["conv0", "conv6"]
    assert all((results / f"{n}.pdf").exists() for n in ("accuracy", "confusion", "information"))
    assert "Best settings" in (results / "report.html").read_text()
    predictions = pl.read_parquet(results / "predictions.parquet")
    assert predictions.n_unique(["speaker", "fold"]) == 8


@pytest.mark.parametrize("model", ["group-norm:clips2000", "mfcc:clips2000+f1f2"])
def test_predictions_equal_a_nested_grid_search(folder, model):
    store, tokens, is_join = embstore.open(folder / "store"), tokens_of(folder), "+" in model
    layer = 0 if is_join else "conv6"
    frames = store.pool(model.split("+")[0], tokens, "phone", layers=[layer], statistic="frames")
    vectors = frames.values.reshape(tokens.height, -1)
    if is_join:
        vectors = np.hstack([vectors, store.pool("f1f2", tokens, "phone").values[:, 0]])
    ours = pl.read_parquet(folder / "results/predictions.parquet").filter(
        model=model, layer=str(layer)
    )
    assert ours["token"].equals(tokens["token"])
    labels, speakers = tokens["backness"].to_numpy(), tokens["speaker"].to_numpy()
    settings = pl.read_csv(folder / "results/settings.csv").filter(model=model, layer=str(layer))
    for fold in (1, 2):
        test = (ours["fold"] == fold).to_numpy()
        scaled = MinMaxScaler().fit(vectors[~test]).transform(vectors) if is_join else vectors
        inner = StratifiedGroupKFold(5, shuffle=True, random_state=42)
        search = GridSearchCV(SVC(), GRID, cv=inner)
        search.fit(scaled[~test].astype(np.float64), labels[~test], groups=speakers[~test])
        assert settings.filter(fold=fold).select(*GRID).to_dicts() == [search.best_params_]
        assert ours.filter(fold=fold)["predicted"].to_list() == list(search.predict(scaled[test]))


@pytest.mark.usefixtures("empty_figures")
def test_the_options_leave_out_the_sa_sentences_and_take_one_split(cli, folder):
    single = "\nfolds = { count = 5, given = false }", "\nfolds = { count = 5, only = 1 }"
    study(cli, folder, ("# { where", "{ where"), single)
    assert set(pl.read_csv("mine/scores.csv")["fold"]) == {1}
    tokens = pl.read_parquet("mine/tokens.parquet").filter(experiment="acoustic")
    assert tokens.height == 32
    assert tokens["utterance"].str.ends_with("sx1").all()


def test_measures_are_taken_on_the_experiments_mean_vectors(cli, folder):
    added = "".join(
        f'[[measure]]\nname = "{kind}"\nkind = "{kind}"\nexperiment = "convolutions"\n'
        for kind in ("cka", "cca", "abx")
    )
    study(cli, folder, ("C = [0.5, 5]", "C = [1]"), added=added)
    tokens = tokens_of(folder)
    pooled = embstore.open(folder / "store").pool("group-norm:clips2000", tokens, "phone")
    vectors = list(pooled.values.swapaxes(0, 1))
    expected = {
        "cka": cka.measure(vectors, vectors, seed=0).ravel(),
        "abx": [
            np.mean([*plain_abx(cosine_distances(each), tokens, "backness", *columns).values()])
            for each in vectors
            for columns in ((["speaker"], []), ([], ["speaker"]))
        ],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(pl.read_csv(f"mine/measure_{name}.csv")[name], values, rtol=1e-6)
    assert Path("mine/report.html").read_text().count("<img") == 6


def test_probe_takes_the_svm_and_a_join(cli, folder):
    model = "group-norm:clips2000+f1f2"
    question = ["--tokens", "phones", "--label", "phone", "--where", "phone_end < 0.8"]
    features = ["--model", model, "--layers", "conv6", "--window", "phone", "--statistic", "max"]
    cli("probe", *question, *features, "--classifier", "svm", "--store", folder / "store")
    assert pl.read_csv("results/probe/settings.csv").filter(model=model).height == 4


def test_frames_of_unequal_length_are_not_laid_in_a_row(cli, folder):
    change = 'windows = ["phone"]', 'windows = ["phone:50%"]'
    assert "equally many frames" in study(cli, folder, change, status=1).output


def test_timits_vowels_are_told_apart_in_the_late_convolutions(cli, test_data):
    pytest.importorskip("parselmouth")
    options = ["--model", "facebook/wav2vec2-base-960h", "--layers", "conv0,conv6"]
    cli("ingest", test_data / "timit", "--for", "vowels", *options)
    cli("study", "vowels", *options)
    scores = pl.read_csv("results/vowels/scores.csv").group_by("layer").agg(pl.mean("accuracy"))
    accuracy = dict(scores.rows())
    assert accuracy["conv0"] < 0.7
    assert accuracy["conv6"] > 0.85
