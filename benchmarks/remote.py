"""Pooling over a slow link, and the service under load. S3 needs `weed` and `rclone`."""

import re
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import polars as pl

import embstore
from benchmarks._made_up import FRAME_BYTES, MODEL, random_windows, write_made_up
from benchmarks.harness import timed
from tests.support import servers

WINDOWS, UTTERANCES, DELAY, CLIENTS = 1000, 100, 0.03, 32


def run(device: object) -> None:
    # Four frames are the worst case: the fewer a window has, the more of its chunks is waste.
    tokens = random_windows(WINDOWS, UTTERANCES, 4, 4)
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary) / "store"
        write_made_up(root, UTTERANCES)
        expected = _pool(root, tokens)
        print(f"{WINDOWS:,} windows of 4 frames, with {DELAY * 1000:.0f} ms added to each request")

        def measure(name: str, url: str, link: object) -> None:
            ours = timed(_pool, url, tokens)
            np.testing.assert_array_equal(ours.result, expected)
            moved, needed = sum(link.answered), tokens["count"].sum() * FRAME_BYTES
            print(
                f"  {name}: {ours.seconds:.2f} s, {len(link.requests):,} requests, "
                f"{moved / 1e6:.0f} MB, which is {moved / needed:.2f} times the frames needed",
                flush=True,
            )

        with servers.running(servers.static_files(root)) as url, servers.relay(url, DELAY) as link:
            measure("plain HTTP", link.url, link)
        if shutil.which("weed") and shutil.which("rclone"):
            with servers.seaweedfs(Path(temporary)) as url, servers.relay(url, DELAY) as link:
                servers.rclone("copy", root, "lab:bucket/store")
                with servers.s3_settings(link.url):
                    measure("S3", "s3://bucket/store", link)
        else:
            print("  S3: not measured, since weed or rclone is not installed")
        with servers.serving(root) as service:
            with servers.relay(service.url, DELAY) as link:
                measure("embstore serve", link.url, link)
            seconds = timed(_crowd, service.url, tokens, expected).seconds
            status = Path(f"/proc/{service.pid}/status").read_text()
            peak = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024e-9
            print(
                f"{CLIENTS} clients of embstore serve at once, {WINDOWS:,} windows each\n"
                f"  {seconds:.2f} s, no error, {peak:.2f} GB at the service's peak"
            )


def _pool(location: str | Path, tokens: pl.DataFrame) -> np.ndarray:
    return embstore.open(location).pool(MODEL, tokens, "token").values


def _crowd(url: str, tokens: pl.DataFrame, expected: np.ndarray) -> None:
    """Half use `store.pool`, and half post a table, as R or curl would."""

    def client(number: int) -> None:
        if number % 2:
            pooled = embstore.open(url).pool(MODEL, tokens, "token")
            vectors = pooled.compute(scheduler="synchronous").values  # Each on its own thread.
        else:
            answer = httpx.post(f"{url}/pool?model={MODEL}", content=table, timeout=600)
            features = pl.read_ipc_stream(answer.raise_for_status().content)
            vectors = features.select(r"^feature_\d+$").to_numpy().reshape(expected.shape)
        assert np.array_equal(vectors, expected)

    table = tokens.write_csv()
    with ThreadPoolExecutor(CLIENTS) as threads:
        list(threads.map(client, range(CLIENTS)))
