"""Phone ABX on the TIMIT sample against fastabx, and pooled ABX of many made-up tokens."""

import os
from importlib.util import find_spec
from itertools import pairwise

import numpy as np
import polars as pl
import torch

import embstore
from benchmarks._speech import MODEL, lacks_speech, store_of
from benchmarks.harness import report, timed
from embstore.probes.distances.abx import Triples
from embstore.store.read.compared import layer_values
from embstore.store.read.distances import Points

LAYER = 9
CONTEXT = ["previous", "following"]
CONDITIONS = {
    "within speakers, in any context": (["speaker"], []),
    "within speakers and contexts": ([*CONTEXT, "speaker"], []),
    "across speakers, within contexts": (CONTEXT, ["speaker"]),
    "across speakers, in any context": ([], ["speaker"]),
}
SPEAKERS_IN_LAST = 6
"""With all 16, fastabx takes minutes. EMBSTORE_BENCH_FULL=1 takes them."""
TOKENS, FEATURES, PHONES, SPEAKERS = 50_000, 768, 40, 100


def run(device: torch.device) -> None:
    if find_spec("fastabx") is None:
        print("Skipped ABX against fastabx. To have it: pip install -e '.[bench]'")
    elif not lacks_speech("ABX against fastabx"):
        _against_fastabx()
    _pooled()


def _against_fastabx() -> None:
    store = embstore.open(store_of("timit"))
    every = embstore.find_tokens(store, "phones", arpabet=True)
    some = every["speaker"].unique().sort()[:SPEAKERS_IN_LAST].implode()
    last = (
        every
        if "EMBSTORE_BENCH_FULL" in os.environ
        else every.filter(pl.col("speaker").is_in(some))
    )

    def from_the_store(tokens: pl.DataFrame, by: list[str], across: list[str]) -> float:
        asked = {"by": by, "across": across, "models": MODEL, "layers": LAYER, "metric": "dtw"}
        return embstore.measure(store, "abx", tokens, **asked).tables["measure_abx"]["abx"].item()

    from_the_store(every.head(99), ["speaker"], [])  # fastabx's imports are not timed either.
    for name, condition in CONDITIONS.items():
        tokens = every if condition[0] else last
        ((frames, counts),) = layer_values(store, MODEL, tokens, "phone", [LAYER], "dtw")
        theirs = timed(_fastabx, _dataset(tokens, frames, counts), *condition)
        ours = timed(_in_memory, tokens, frames, counts, *condition)
        whole = timed(from_the_store, tokens, *condition)
        assert max(abs(each.result - theirs.result) for each in (ours, whole)) < 1e-3
        report(
            f"Warped ABX of {tokens.height:,} phones {name}, frames in memory",
            "fastabx",
            theirs,
            ours,
            f"{theirs.result:.4%} and {ours.result:.4%}; from the store {whole.seconds:.2f} s",
        )


def _dataset(tokens, frames, counts):
    import fastabx

    spans = dict(enumerate(pairwise([0, *counts.cumsum().tolist()])))
    accessor = fastabx.InMemoryAccessor(spans, torch.tensor(frames), torch.device("cpu"))
    dataset = fastabx.Dataset(tokens.select("phone", "speaker", *CONTEXT), accessor)
    dataset.normalize_()
    return dataset


def _fastabx(dataset, by, across) -> float:
    import fastabx

    task = fastabx.Task(dataset, on="phone", by=by or None, across=across or None)
    context = tuple(name for name in by if name != "speaker")
    levels = [context, "speaker"] if context else ["speaker"]
    return 1 - fastabx.Score(task, "angular", progress=False).collapse(levels=levels)


def _in_memory(tokens, frames, counts, by, across) -> float:
    triples, edges = Triples(tokens, "phone", by, across), np.append(0, counts.cumsum())
    rows = np.concatenate([np.arange(edges[row], edges[row + 1]) for row in triples.rows])
    return triples.score(Points.of(frames[rows], "dtw", counts[triples.rows]))["abx"].mean()


def _pooled() -> None:
    random = np.random.default_rng(0)
    shares = 1 / np.arange(5, 5 + PHONES)
    phones = random.choice(PHONES, TOKENS, p=shares / shares.sum())
    tokens = pl.DataFrame({"phone": phones, "speaker": random.integers(SPEAKERS, size=TOKENS)})
    vectors = random.standard_normal((TOKENS, FEATURES), np.float32)
    vectors += 0.3 * random.standard_normal((PHONES, FEATURES), np.float32)[phones]

    def score(by: list[str], across: list[str]) -> float:
        triples = Triples(tokens, "phone", by, across)
        return triples.score(Points.of(vectors[triples.rows], "cosine"))["abx"].mean()

    within, across = timed(score, ["speaker"], []), timed(score, [], ["speaker"])
    assert abs(within.result - across.result) < 0.005  # These speakers do not differ.
    print(
        f"Pooled ABX of {TOKENS:,} tokens, every triple\n"
        f"  within speakers: {within.seconds:.1f} s; across: {across.seconds:.1f} s"
    )
