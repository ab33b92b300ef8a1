"""Coding 100,000 tokens from 200 codes, against just pooling them."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import embstore
import embstore.api._coding_results  # So that no import is timed.
from benchmarks._made_up import MODEL, random_windows, write_made_up
from benchmarks.harness import report, timed, timed_alone
from embstore.probes.coding.training import train
from embstore.probes.coding.views import Views

TOKENS, CODES, UTTERANCES = 100_000, 200, 200


def run(device) -> None:
    with TemporaryDirectory() as folder:
        write_made_up(root := Path(folder, "store"), UTTERANCES)
        tokens = random_windows(TOKENS, UTTERANCES, 3, 9).drop("row", "count")
        # The codes are noise, which leaves the coder no layer to skip.
        heard = pl.Series(np.random.default_rng(0).random(TOKENS) < 0.3)
        drawn = pl.when(pl.row_index() < CODES)
        tokens = tokens.with_columns(
            token=pl.row_index().cast(pl.String),
            speaker=pl.col("utterance").str.slice(-2),
            variant=drawn.then(heard),
            drawn=drawn.then(pl.lit("random")),
        )
        theirs = timed_alone(pool, root, tokens.select("utterance", "start", "end"))
        for work, out in (("", None), (", and writing the folder", Path(folder, "out"))):
            ours = timed_alone(code, root, tokens, out)
            memory = f"{ours.peak_gigabytes:.2f} GB"
            work = f"Coding {TOKENS:,} tokens from {CODES} codes{work}"
            report(work, "pooling them", theirs, ours, memory)
        store = embstore.open(root)
        coding = embstore.code(store, tokens[:1000], "variant").coding
        job, views = coding.job, Views.of(store, MODEL, ["token"])
        vectors = views.vectors(store, job.tokens)
        plain = coding.coder.model.predict(vectors).probabilities[CODES:, 1]
        np.testing.assert_allclose(ours.result[CODES:1000], plain, atol=1e-3)
        refit = timed(lambda: train(job.tokens, job.codes, vectors[:CODES], features=768).scores)
        print(f"Refitting on vectors in memory, with five folds: {refit.seconds:.2f} s")


def pool(root, tokens) -> None:
    embstore.open(root).pool(MODEL, tokens, "token", layers="1-12").to_numpy()


def code(root, tokens, out):
    coded = embstore.code(root, tokens, "variant", out=out)
    assert coded.rates["rate"].count() == 2
    return coded.coded["p_true"].to_numpy()
