"""From a table of windows to their means in memory, with the opening of the store."""

import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import xarray as xr

import embstore
from benchmarks._made_up import FEATURES, LAYERS, MODEL, random_windows, write_made_up
from benchmarks.harness import Measured, report

WINDOWS, UTTERANCES, ROUNDS = 6760, 300, 5

_Pool = Callable[[Path, pl.DataFrame], np.ndarray]


def run(device: object) -> None:
    tokens = random_windows(WINDOWS, UTTERANCES, 3, 8)
    # Not the system's temporary folder, which may be a RAM disk that is never cold.
    with tempfile.TemporaryDirectory(prefix=".bench", dir=".") as temporary:
        folder = Path(temporary)
        with (folder / "plain").open("wb") as plain:
            for states in write_made_up(folder / "store", UTTERANCES):
                states.tofile(plain)
        os.sync()
        for cache, name, baseline, rounds in (
            ("cold", "numpy memmap loop", _memmap_loop, ROUNDS),
            ("warm", "numpy memmap loop", _memmap_loop, ROUNDS),
            ("warm", "numpy memmap loop on every core", _memmap_threads, ROUNDS),
            ("warm", "plain xarray", _xarray_loop, 1),
        ):
            theirs, their_cpu = _median(baseline, folder, tokens, cache, rounds)
            ours, our_cpu = _median(_pool, folder, tokens, cache, ROUNDS)
            np.testing.assert_allclose(ours.result, theirs.result, atol=1e-6)
            report(
                f"Mean of {WINDOWS:,} windows of 3 to 8 frames in a 3 GB store, {cache} cache",
                name,
                theirs,
                ours,
                f"{their_cpu / our_cpu:.2f} by processor time",
            )


def _median(
    pool: _Pool, folder: Path, tokens: pl.DataFrame, cache: str, rounds: int
) -> tuple[Measured, float]:
    """By the clock and by processor time. A sample of the result is kept."""
    pool(folder, tokens.head(1))  # Imports are not timed.
    times = []
    for _ in range(rounds):
        if cache == "cold":
            _drop_from_cache(folder)
        start = np.array([time.perf_counter(), time.process_time()])
        sample = pool(folder, tokens)[::20].copy()
        times.append([time.perf_counter(), time.process_time()] - start)
    seconds, cpu = np.median(times, axis=0)
    return Measured(seconds, 0, sample), cpu


def _drop_from_cache(folder: Path) -> None:
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _pool(folder: Path, tokens: pl.DataFrame) -> np.ndarray:
    return embstore.open(folder / "store").pool(MODEL, tokens, "token").values


def _memmap_loop(folder: Path, tokens: pl.DataFrame, threads: int = 1) -> np.ndarray:
    hidden = np.memmap(folder / "plain", np.float16, "r").reshape(-1, LAYERS, FEATURES)
    return _loop(np.asarray(hidden), tokens, threads)


def _memmap_threads(folder: Path, tokens: pl.DataFrame) -> np.ndarray:
    return _memmap_loop(folder, tokens, len(os.sched_getaffinity(0)))


def _xarray_loop(folder: Path, tokens: pl.DataFrame) -> np.ndarray:
    (group,) = (folder / "store/features.zarr").glob(f"{MODEL}-*")
    return _loop(xr.open_zarr(group, chunks=None)["hidden"], tokens, 1)


def _loop(hidden: np.ndarray | xr.DataArray, tokens: pl.DataFrame, threads: int) -> np.ndarray:
    means = np.empty((tokens.height, LAYERS, FEATURES), np.float32)

    def fill(share: pl.DataFrame) -> None:
        for number, row, count in share.rows():
            np.asarray(hidden[row : row + count]).mean(axis=0, dtype=np.float32, out=means[number])

    spans = tokens.select("row", "count").with_row_index()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(fill, (spans[first::threads] for first in range(threads))))
    return means
