"""From a table of windows to their means in memory, and every frame, with the store's opening."""

import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import xarray as xr

import embstore
from benchmarks._made_up import MODEL, random_windows, write_made_up
from benchmarks.harness import Measured, report

WINDOWS, LAZY_WINDOWS, UTTERANCES, LAYER, ROUNDS = 6760, 30_000, 300, 6, 5
_XARRAY_WINDOWS = 1000
_SAMPLED = 20


def run(device: object) -> None:
    tokens = random_windows(WINDOWS, UTTERANCES, 3, 8)
    # Not the system's temporary folder, which may be a RAM disk that is never cold.
    with tempfile.TemporaryDirectory(prefix=".bench", dir=".") as temporary:
        folder = Path(temporary)
        store, one, every = folder / "store", folder / "one.npy", folder / "every.npy"
        states = write_made_up(store, UTTERANCES)
        np.save(one, np.concatenate([each[:, LAYER] for each in states]))
        np.save(every, np.concatenate(states))
        os.sync()
        compare = partial(_compare, folder)
        means, loop = f"Mean of {WINDOWS:,} windows of 3 to 8 frames", "numpy memmap loop"
        pool_one, pool_all = partial(_pool, store, tokens, LAYER), partial(_pool, store, tokens)
        load = partial(_load, one)
        for cache in ("cold", "warm"):
            compare(f"{means}, one layer", cache, loop, partial(_memmap, one, tokens), pool_one)
            compare(f"{means}, 13 layers", cache, loop, partial(_memmap, every, tokens), pool_all)
            compare("Every frame of one layer", cache, "np.load", load, partial(_scan, store))
        threaded = partial(_memmap, every, tokens, len(os.sched_getaffinity(0)))
        compare(f"{means}, 13 layers", "warm", f"{loop} on every core", threaded, pool_all)
        few = tokens.head(_XARRAY_WINDOWS)
        plain, ours = partial(_xarray, store, few), partial(_pool, store, few, LAYER)
        compare(f"{few.height:,} of those windows, one layer", "warm", "plain xarray", plain, ours)
        _one_token(store, every)


def _compare(
    folder: Path,
    work: str,
    cache: str,
    name: str,
    baseline: Callable[[], np.ndarray],
    read: Callable[[], np.ndarray],
) -> None:
    (theirs, their_cpu), (ours, our_cpu) = (_median(f, folder, cache) for f in (baseline, read))
    np.testing.assert_allclose(ours.result, theirs.result, atol=1e-6)
    remark = f"{their_cpu / our_cpu:.2f} by processor time"
    report(f"{work} of a 3 GB store, {cache} cache", name, theirs, ours, remark)


def _median(read: Callable[[], np.ndarray], folder: Path, cache: str) -> tuple[Measured, float]:
    """By the clock and by processor time. A sample of the result is kept."""
    read()  # Imports are not timed, and this warms the cache.
    times = []
    for _ in range(ROUNDS):
        if cache == "cold":
            _drop_from_cache(folder)
        start = np.array([time.perf_counter(), time.process_time()])
        sample = read()
        times.append([time.perf_counter(), time.process_time()] - start)
    seconds, cpu = np.median(times, axis=0)
    return Measured(seconds, 0, sample), cpu


def _one_token(store: Path, every: Path) -> None:
    tokens = random_windows(LAZY_WINDOWS, UTTERANCES, 3, 8)
    vectors, hidden = embstore.open(store).pool(MODEL, tokens, "token"), np.load(every, "r")
    times = []
    for number, (row, count) in enumerate(tokens.select("row", "count").head(50).rows()):
        start = time.perf_counter()
        vector = vectors.isel(token=number).values
        times.append(time.perf_counter() - start)
        np.testing.assert_allclose(vector, hidden[row : row + count].mean(0, np.float32), atol=1e-6)
    print(f"One token of a lazy array of {LAZY_WINDOWS:,}\n  {1000 * np.median(times):.1f} ms")


def _drop_from_cache(folder: Path) -> None:
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _pool(store: Path, tokens: pl.DataFrame, layer: int | None = None) -> np.ndarray:
    vectors = embstore.open(store).pool(MODEL, tokens, "token", layers=layer)
    return vectors.values[::_SAMPLED].squeeze().copy()


def _scan(store: Path) -> np.ndarray:
    batches = embstore.open(store).scan(MODEL, layers=LAYER)
    return np.concatenate([each.values[each.frame % _SAMPLED == 0, 0] for each in batches])


def _load(path: Path) -> np.ndarray:
    return np.load(path).astype(np.float32)[::_SAMPLED].copy()


def _memmap(path: Path, tokens: pl.DataFrame, threads: int = 1) -> np.ndarray:
    return _loop(np.asarray(np.load(path, "r")), tokens, threads)


def _xarray(store: Path, tokens: pl.DataFrame) -> np.ndarray:
    (group,) = (store / "features.zarr").glob(f"{MODEL}-*")
    return _loop(xr.open_zarr(group, chunks=None)["hidden"].sel(layer=LAYER), tokens, 1)


def _loop(hidden: np.ndarray | xr.DataArray, tokens: pl.DataFrame, threads: int) -> np.ndarray:
    means = np.empty((tokens.height, *hidden.shape[1:]), np.float32)

    def fill(share: pl.DataFrame) -> None:
        for number, row, count in share.rows():
            np.asarray(hidden[row : row + count]).mean(axis=0, dtype=np.float32, out=means[number])

    spans = tokens.select("row", "count").with_row_index()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(fill, (spans[first::threads] for first in range(threads))))
    return means[::_SAMPLED].copy()
