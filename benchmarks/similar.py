"""The nearest of 100,000 tokens: against pooling them alone, and against faiss's neighbours."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import embstore
from benchmarks._made_up import FRAMES, MODEL, random_windows, write_made_up
from benchmarks.harness import report, timed, timed_alone

TOKENS, UTTERANCES, LAYER, TOP = 100_000, 600, 0, 20
GIVEN = ["t0", "t1", "t2"]


def run(device: object) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary, "store")
        timed_alone(_write, root)  # A child's peak memory starts from its parent's.
        ours, pooling = (timed_alone(_best_of_three, each, root) for each in (_similar, _pool))
        np.testing.assert_array_equal(_similar(root), _faiss(_pool(root)))
    report(
        f"The {TOP} nearest to {len(GIVEN)} of {TOKENS:,} tokens",
        "pooling them alone",
        pooling.result,
        ours.result,
        f"faiss's neighbours; {ours.peak_gigabytes:.2f} GB at the peak",
    )


def _write(root: Path) -> None:
    write_made_up(root, UTTERANCES, layers=1, step=FRAMES)  # Shared frames would tie.
    windows = random_windows(2 * TOKENS, UTTERANCES, 2, 8).unique(
        ["row", "count"], maintain_order=True
    )
    tokens = windows[:TOKENS].select(
        "utterance", "start", "end", token=pl.format("t{}", pl.row_index())
    )
    tokens.write_parquet(root.with_name("tokens.parquet"))


def _best_of_three(work, root: Path):
    return min((timed(lambda: len(work(root))) for _ in range(3)), key=lambda each: each.seconds)


def _similar(root: Path) -> np.ndarray:
    tokens = root.with_name("tokens.parquet")
    found = embstore.similar(root, tokens, GIVEN, layers=LAYER, top=TOP)
    return found["token"].str.slice(1).cast(int).to_numpy().reshape(len(GIVEN), TOP)


def _pool(root: Path) -> np.ndarray:
    tokens = pl.read_parquet(root.with_name("tokens.parquet"))
    return embstore.open(root).pool(MODEL, tokens, "token", layers=LAYER).to_numpy()[:, 0]


def _faiss(vectors: np.ndarray) -> np.ndarray:
    import faiss

    faiss.normalize_L2(vectors)
    index = faiss.IndexFlatIP(vectors.shape[1])
    index.add(vectors)
    return index.search(vectors[: len(GIVEN)], TOP + 1)[1][:, 1:]
