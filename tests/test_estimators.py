"""The contract that every estimator keeps, and what the one loop gives them all."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR, LinearSVC
from sklearn.tree import ExtraTreeClassifier

from embstore.probes.coding.coder import Coder
from embstore.probes.design.folds import inner_splits
from embstore.probes.estimators import MLP, SVM, Discriminant, Logistic, Ridge, Scikit, mlp
from embstore.probes.estimators.attentive.sequences import Excerpt, Sequences
from embstore.probes.estimators.attentive.training import LearnedPooling
from embstore.probes.estimators.baselines.beside import Beside
from embstore.probes.estimators.baselines.joint import Covariates, Joint
from embstore.probes.estimators.baselines.single import Constant, FromCategory, FromNumber
from embstore.probes.estimators.contract import Estimator, Examples, Fitted
from embstore.probes.estimators.gram import Gram
from embstore.probes.fit.study_plan import plan_study
from embstore.probes.fit.study_run import run_plan
from embstore.probes.recipes.learned_pooling import Pooling, Training
from embstore.probes.recipes.loading import check_recipe
from embstore.schemas.errors import InputError
from tests.support.ratings import rated_store

CPU = torch.device("cpu")
TRAIN, DEVELOPMENT, TEST = np.split(np.arange(90), [48, 60])


# Each takes all tokens' vectors, as the loop does, and gives what is shown of some of them.
def vectors(x):
    return x.__getitem__


def wide(x):
    return np.tile(x, 30).__getitem__


def gram(x):
    return Gram.of(np.tile(x, 30)).__getitem__


def number(x):
    return x[:, :1].astype(float).__getitem__


def category(x):
    return (x[:, 0] // 2).astype(int).__getitem__


def covariates(x):
    codes = (x[:, 1:3] // 3).clip(0).astype(int)
    return lambda rows: Covariates(x[rows, :1].astype(float), codes[rows])


def with_evidence(shown):
    return lambda x: lambda rows: (shown(x)(rows), x[rows, :1].astype(float) ** 2)


def sequences(x):
    kept = Sequences(np.full(len(x), 3), x.shape[1], CPU)
    for token, row in enumerate(x):
        kept[token] = torch.tensor(np.stack([row - 5, row - 4, 5 - row]))
    return lambda rows: Excerpt(lambda: kept, rows)


def pooling(text):
    return LearnedPooling(Pooling.parse(text), Training(learning_rate=0.02, max_epochs=8))


ESTIMATORS = [
    (MLP(), vectors),
    (Logistic(C=(0.1, 1)), vectors),
    *((kind(), shown) for kind in (Discriminant, Ridge) for shown in (vectors, wide)),
    *((SVM(C=(1,), inner_folds=2), shown) for shown in (vectors, gram)),
    (Scikit.of(make_pipeline(StandardScaler(), LogisticRegression()), {}), vectors),
    *((pooling(text), sequences) for text in ("mean", "weighted", "time:2")),
    *((Coder(features=2), shown) for shown in (vectors, wide)),
    (Constant(), category),
    (FromNumber(), number),
    (FromCategory(), category),
    (Joint(), covariates),
    *((Beside(), with_evidence(shown)) for shown in (vectors, wide)),
    *((Beside(as_kernel=True), with_evidence(shown)) for shown in (vectors, gram)),
]
CASES = [
    pytest.param(estimator, shown, classes, id=f"{type(estimator).__name__}-{n}-{classes}")
    for n, (estimator, shown) in enumerate(ESTIMATORS)
    for classes in (0, 2, 3)
    if ("classes" if classes else "number") in estimator.LABEL_TYPES
]


@pytest.mark.parametrize("estimator", [FromNumber(), FromCategory()])
def test_a_single_baseline_finds_a_weak_cue_to_a_rare_class(estimator):
    cue, labels = np.repeat([[0, 1, 0, 1], [0, 0, 1, 1]], [60, 30, 2, 8], axis=1)
    inputs = cue[:, None].astype(float) if isinstance(estimator, FromNumber) else cue
    model = estimator.learn(Examples(inputs, labels, units=np.arange(100)))
    assert (model.predict(inputs).values == cue).all()


def test_the_contract_is_tested_on_every_estimator():
    kinds = {leaf for k in Estimator.__subclasses__() for leaf in k.__subclasses__() or [k]}
    assert {type(each) for each, _ in ESTIMATORS} == kinds


@pytest.mark.parametrize(("estimator", "shown", "classes"), CASES)
def test_an_estimator_keeps_the_contract(estimator, shown, classes, monkeypatch):
    monkeypatch.setattr(mlp, "LEARNING_RATE", 0.02)
    monkeypatch.setattr(mlp, "TOLERANCE", 0.02)
    random, levels = np.random.default_rng(0), np.arange(90) % (classes or 3)
    x = (2 + 3 * levels[:, None] + 0.5 * random.standard_normal((90, 4))).astype(np.float32)
    labels, speakers = levels if classes else 500 + 100.0 * levels, TRAIN // 8

    def fit(x):
        show = shown(x)
        inner = inner_splits(speakers, labels[TRAIN])
        examples = Examples(show(TRAIN), labels[TRAIN], speakers, inner, min_max=shown is vectors)
        return estimator.fit(
            replace(examples, development=(show(DEVELOPMENT), labels[DEVELOPMENT]))
        )

    def assert_same(found, rows=slice(None)):
        np.testing.assert_allclose(found.values, expected.values[rows], rtol=1e-6)
        if classes:
            np.testing.assert_allclose(found.probabilities, expected.probabilities[rows], atol=1e-5)

    fitted, test = fit(x), shown(x)(TEST)
    expected = fitted.predict(test)
    if not isinstance(estimator, Constant):
        assert np.mean(abs(expected.values - labels[TEST]) < (1 if classes else 50)) > 0.8
    if classes:
        np.testing.assert_allclose(expected.probabilities.sum(axis=1), 1, rtol=1e-6)
        own = expected.probabilities[np.arange(len(TEST)), expected.values]
        assert (own == expected.probabilities.max(axis=1)).all()
    else:
        assert expected.probabilities is None

    # Other test tokens reach neither the fit nor the first one's prediction.
    spoilt = x.copy()
    spoilt[TEST[1:]] = 100 * random.standard_normal((len(TEST) - 1, 4))
    assert_same(fit(spoilt).predict(test))
    assert_same(fitted.predict(shown(spoilt)(TEST[:1])), slice(1))

    if isinstance(estimator, Scikit):
        with pytest.raises(InputError, match="only as a pickle"):
            fitted.save(Path("saved"))
        return
    fitted.save(Path("saved"))
    assert sorted(each.name for each in Path("saved").iterdir()) == ["fit.json", "fit.safetensors"]
    assert_same(Fitted.load(Path("saved")).predict(test))


@pytest.mark.parametrize(
    "text", ['{"$kind": "Popen", "args": "true"}', '{"$array": "9"}', "[]", "{"]
)
def test_only_a_fit_is_loaded(text):
    Constant().fit(Examples(TRAIN, TRAIN % 2, TRAIN)).save(Path("saved"))
    assert json.loads(Path("saved/fit.json").read_text())["$kind"] == "Fitted"
    Path("saved/fit.json").write_text(text)
    with pytest.raises(InputError, match="holds no fit"):
        Fitted.load(Path("saved"))


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    sets = pl.col("speaker").str.slice(1).cast(int) // 2
    split = sets.replace_strict({0: "test", 1: "dev"}, default="train")
    folder = tmp_path_factory.mktemp("rated") / "store"
    return rated_store(folder, 10, 6, high=pl.col("layered") > 4, split=split)


def run(store, cache=None, **keys):
    own = {"name": "x", "tokens": "utterances", "windows": ["utterance"], "layers": "5"}
    recipe = check_recipe({"name": "x", "experiment": [own | keys]}, "test")
    return run_plan(plan_study(store, recipe, "x"), CPU, cache)


@pytest.mark.parametrize(
    ("label", "classifier", "reference"),
    [
        ("high", "logistic", make_pipeline(StandardScaler(), LogisticRegression())),
        ("high", ExtraTreeClassifier(), ExtraTreeClassifier(random_state=42)),
        ("high", LinearSVC(), LinearSVC(random_state=42)),
        ("layered", SVR(), SVR()),
    ],
)
def test_a_classifier_follows_a_split_column_as_a_plain_script_would(
    store, label, classifier, reference
):
    found = run(store, label=label, classifier=classifier).probed[0].predictions()
    table = store.utterances
    x = store.pool("made-up", table.select("utterance"), "utterance", layers=[5]).values[:, 0]
    train, test = ((table["split"] == each).to_numpy() for each in ("train", "test"))
    reference.fit(x[train], table[label].filter(train))
    np.testing.assert_allclose(found["predicted"], reference.predict(x[test]), rtol=1e-6)
    if hasattr(reference, "predict_proba"):
        chances = reference.predict_proba(x[test]).max(axis=1)
        np.testing.assert_allclose(found["probability"], chances, atol=1e-4)
    else:
        assert found["probability"].is_null().all()
    places = "recording", "start", "end"
    assert found.select(places).equals(table.filter(test).select(places))


def test_a_users_estimator_is_never_taken_from_the_cache(store):
    for classifier, again in [("ridge", 0), (LinearRegression(), 1)]:
        runs = [run(store, Path("fits"), label="layered", classifier=classifier) for _ in range(2)]
        assert [each.new_fits for each in runs] == [1, again]


def test_a_users_estimator_must_suit_the_label(store):
    with pytest.raises(InputError, match="which LinearRegression does not learn"):
        run(store, label="high", classifier=LinearRegression())
