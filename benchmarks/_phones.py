"""Made-up phones, as many and as long as those of 52 minutes of read speech."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import embstore
import embstore.api._probe_results  # So that no timing includes the import of torch.
from benchmarks._made_up import FEATURES, FRAMES, MODEL
from benchmarks.harness import report, timed
from embstore.schemas.tables import UTTERANCES
from tests.support.stores import write_store

SHRINKAGE, CLASSES, SPEAKERS, WORDS = 0.1, 39, 40, 1500
TIME = "token@start:-210..210ms"
_HOP = 0.02


@contextmanager
def phones(utterances: int, layers: int) -> Iterator[tuple[Path, pl.DataFrame]]:
    """A store of utterances of 10 s, and its phones. Words are drawn by Zipf's law."""
    random = np.random.default_rng(0)
    lexicon = [random.integers(CLASSES, size=random.integers(2, 7)) for _ in range(WORDS)]
    weights = 1 / np.arange(5, WORDS + 5)
    means = 0.06 * random.standard_normal((CLASSES, layers, FEATURES), np.float32)
    # Frames are drawn from a stock for each class, which is quicker than making 3 GB of them.
    shape, states, tokens = (500, layers, FEATURES), {}, []
    stock = np.array([(e + random.standard_normal(shape, np.float32)).astype("f2") for e in means])
    for name in (f"u{number:05}" for number in range(utterances)):
        words = random.choice(WORDS, FRAMES // 4, p=weights / weights.sum())
        said = np.concatenate([lexicon[word] for word in words])
        lengths = random.integers(2, 9, len(said))
        states[name] = stock[said.repeat(lengths)[:FRAMES], random.integers(shape[0], size=FRAMES)]
        ends = lengths.cumsum()
        table = {
            **{"utterance": name, "start": (ends - lengths) * _HOP + 0.005},
            **{"end": ends * _HOP + 0.005, "phone": said, "previous": np.roll(said, 1)},
            "following": np.roll(said, -1),
            "word": words.repeat([len(lexicon[word]) for word in words]),
        }
        tokens.append(pl.DataFrame(table).filter(ends <= FRAMES))
    names = pl.col("phone", "previous", "following", "word").cast(pl.String)
    table = pl.concat(tokens).with_columns(names)
    rows = [(n, n, f"s{k % SPEAKERS}", 0.0, FRAMES * _HOP + 0.005) for k, n in enumerate(states)]
    with tempfile.TemporaryDirectory() as folder:
        tables = {"utterances": pl.DataFrame(rows, UTTERANCES, orient="row")}
        write_store(Path(folder, "store"), tables, states, MODEL, layers=range(1, layers + 1))
        del states
        yield Path(folder, "store"), table


def reference() -> Pipeline:
    return make_pipeline(StandardScaler(), LinearDiscriminantAnalysis("lsqr", SHRINKAGE))


def whole_probe(store: Path, tokens: pl.DataFrame, keys: dict) -> tuple[pl.DataFrame, pl.DataFrame]:
    """With reading, baselines, intervals and all tables. Gives the scores and the tokens."""
    keys = {"label_type": "classes", "settings": {"shrinkage": SHRINKAGE}} | keys
    results = embstore.probe(store, tokens, "phone", **keys)
    curve = results.analysis.run.fitted[0]
    return results.scores.filter(model=MODEL), curve.design.tokens.with_columns(fold=curve.folds)


def against_mne(device: object, generalise: bool) -> None:
    from mne.decoding import GeneralizingEstimator, SlidingEstimator, cross_val_multiscore

    with phones(64, 1) as (store, tokens):
        tokens = tokens.filter(pl.col("start").is_between(0.22, 9.7)).head(6000)
        keys = {"time": TIME, "generalise": generalise, "device": str(device)}
        ours = timed(whole_probe, store, tokens, keys)
        plain = timed(whole_probe, store, tokens.drop("word", "previous", "following"), keys)
        scores, tokens = ours.result
        frames = embstore.open(store).pool(MODEL, tokens, TIME, statistic="frames").values[:, 0]
    kind = GeneralizingEstimator if generalise else SlidingEstimator
    estimator = kind(reference(), scoring="balanced_accuracy", verbose=False)
    folds, labels = tokens["fold"].to_numpy(), tokens["phone"].rank("dense").to_numpy()
    # All four folds would take minutes.
    splits = [((folds != k).nonzero()[0], (folds == k).nonzero()[0]) for k in (1, 2)]
    vectors = frames.transpose(0, 2, 1)
    theirs = timed(lambda: cross_val_multiscore(estimator, vectors, labels, cv=splits))
    theirs = replace(theirs, seconds=2 * theirs.seconds)
    found = scores.filter(pl.col("fold") <= 2).sort("fold", pl.col("^.*time_ms$"))[
        "balanced_accuracy"
    ]
    np.testing.assert_allclose(found, theirs.result.ravel(), atol=0.001)
    work = f"{frames.shape[1]} steps of {tokens.height:,} phones in four folds"
    remark = (
        "scores within 0.1 point; ours has reading, baselines, intervals and tables, and takes "
        f"{plain.seconds:.2f} s without the baselines of word and context"
    )
    baseline = f"MNE's {kind.__name__}, twice its time for two folds"
    report(work + ", generalising" * generalise, baseline, theirs, ours, remark)
