"""The coding model's accuracy on two variables of TIMIT's, over random draws of codes."""

import os
from collections import defaultdict

import numpy as np
import polars as pl
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import balanced_accuracy_score

import embstore
from benchmarks._speech import lacks_speech, speech, store_of
from embstore.probes.coding.coder import Coder
from embstore.probes.coding.guesses import Guesses, choose, class_shares
from embstore.probes.coding.suggesting import next_tokens
from embstore.probes.coding.views import Views
from embstore.probes.estimators.contract import Examples
from embstore.tokens.codes import no_codes

DRAWS, FOLDS = int(os.environ.get("EMBSTORE_DRAWS", 20)), 4
RANDOM, FIRST, SUGGESTED = 200, 40, 120


def run(device) -> None:
    if lacks_speech("Coding TIMIT"):
        return
    store = embstore.open(store_of("timit"))
    compare(store, speech("timit-releases.csv"), "released")
    compare(store, flaps(store), "flapped")


def flaps(store) -> pl.DataFrame:
    """Flaps against closures of /t/ and /d/. Each token is 120 ms, so no duration gives it away."""
    stops = store.phones.filter(pl.col("label").is_in(["dx", "tcl", "dcl"]))
    stops = stops.join(store.utterances.select("utterance", last="end"), "utterance")
    stops = stops.with_columns(end=pl.col("start") + 0.12, flapped=pl.col("label") == "dx")
    return stops.filter(pl.col("end") <= pl.col("last")).drop("label", "last")


def compare(store, sheet, label: str) -> None:
    tokens, views = (
        embstore.find_tokens(store, sheet).sort("token"),
        Views.of(store, None, ["token"]),
    )
    vectors = views.vectors(store, tokens)
    cepstra = Views.of(store, "mfcc", ["token"]).vectors(store, tokens)
    truth = tokens[label].cast(pl.Int64).to_numpy()
    speakers = tokens["speaker"].rank("dense").to_numpy() - 1

    def fit(pool, coded):
        """What `code` makes of all tokens when it is given the pool, less its own folds."""
        examples = Examples(vectors[coded], truth[coded], speakers[coded])
        model = Coder(views.features, 2).fit(examples).model
        odds = vectors @ model.linear.weights.astype(np.float32) + model.linear.bias
        chances = 1 / (1 + np.exp(odds[:, ::-1] - odds))
        shares = class_shares(truth[coded], chances[np.setdiff1d(pool, coded)])

        def covariance(rows):
            return model.covariance(vectors[pool[rows]], examples.inputs)

        guesses = Guesses(pl.Series([0, 1]), chances[pool], chances[pool], shares, covariance)
        choices = choose(chances, shares)
        return guesses, np.c_[choices, chances[np.arange(len(choices)), choices]]

    scores = defaultdict(list)
    for draw in range(DRAWS):
        random = np.random.default_rng(draw)
        folds = random.permutation(speakers.max() + 1)[speakers] % FOLDS
        labelled = defaultdict(lambda: np.zeros((len(truth), 2)))
        for test in (folds == fold for fold in range(FOLDS)):
            pool = random.permutation(np.flatnonzero(~test))
            for count in (RANDOM, SUGGESTED):
                labelled[f"{count} random codes"][test] = fit(pool, pool[:count])[1][test]
            coded = pool[:FIRST]
            while len(coded) < SUGGESTED:
                code = pl.when(pl.Series(np.isin(pool, coded))).then(pl.Series(truth[pool]))
                codes = no_codes(tokens[pool]).with_columns(code=code)
                chosen = next_tokens(tokens[pool], codes, fit(pool, coded)[0], seed=draw)
                coded = np.append(coded, pool[chosen["row"]])
            labelled[f"{FIRST} random, then next.csv to {SUGGESTED}"][test] = fit(pool, coded)[1][
                test
            ]
            forest = RandomForestClassifier(class_weight="balanced", random_state=draw)
            chances = forest.fit(cepstra[pool[:RANDOM]], truth[pool[:RANDOM]]).predict_proba(
                cepstra[test]
            )
            labelled[f"forest on MFCCs, {RANDOM} codes"][test] = np.c_[
                chances.argmax(axis=1), chances.max(axis=1)
            ]
        for name, (choices, confidence) in ((k, v.T) for k, v in labelled.items()):
            balanced = balanced_accuracy_score(truth, choices)
            scores[name].append([balanced, (choices == truth).mean(), confidence.mean()])
    print(f"Coding {label}: {len(truth)} tokens, {truth.mean():.0%} true, {DRAWS} draws")
    for name, rows in scores.items():
        balanced, accuracy, confidence = 100 * np.mean(rows, axis=0)
        error = 100 * np.std(rows, axis=0)[0] / np.sqrt(DRAWS)
        print(
            f"  {name}: balanced accuracy {balanced:.1f} (standard error {error:.1f}), "
            f"accuracy {accuracy:.1f}, mean confidence {confidence:.1f}",
            flush=True,
        )
