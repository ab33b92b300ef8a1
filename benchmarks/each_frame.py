"""`probe --each-frame` on 156,000 frames of 12 layers, against scikit-learn on arrays in memory.

EMBSTORE_BENCH_TIMES=10 takes each phone ten times, for the memory of ten times the frames.
"""

import os

import numpy as np
import polars as pl
import torch
from sklearn.metrics import balanced_accuracy_score

import embstore
from benchmarks._made_up import MODEL
from benchmarks._phones import phones, reference, whole_probe
from benchmarks.harness import Measured, report, timed, timed_alone

LAYERS = 12


def run(device: torch.device) -> None:
    times = int(os.environ.get("EMBSTORE_BENCH_TIMES", 1))
    with phones(312, LAYERS) as (store, tokens):
        tokens = pl.concat([tokens] * times).with_row_index("token")
        ours = timed_alone(whole_probe, store, tokens, {"each_frame": True, "device": str(device)})
        scores, tokens = ours.result
        print(f"{scores.filter(layer=1)['n_test'].sum():,} frames: {ours.seconds:.1f} s, ", end="")
        print(f"in at most {ours.peak_gigabytes:.2f} GB")
        if times > 1:
            return
        batches = list(embstore.open(store).scan(MODEL, tokens, "token", layers=1))
    frames = np.concatenate([batch.values[:, 0] for batch in batches])
    rows = np.concatenate([batch.row for batch in batches])
    folds, labels = (tokens[name].rank("dense").to_numpy()[rows] for name in ("fold", "phone"))

    def score(fold: int) -> float:
        fitted = reference().fit(frames[folds != fold], labels[folds != fold])
        return balanced_accuracy_score(labels[folds == fold], fitted.predict(frames[folds == fold]))

    one = timed(lambda: [score(fold) for fold in range(1, 5)])
    np.testing.assert_allclose(scores.filter(layer=1)["balanced_accuracy"], one.result, atol=0.001)
    report(
        f"Each of {len(frames):,} frames, in {LAYERS} layers and four folds",
        f"scikit-learn, {LAYERS} times its time for one layer",
        Measured(LAYERS * one.seconds, one.peak_gigabytes, None),
        ours,
        "scores within 0.1 point; ours has reading, baselines, intervals and tables",
    )
