"""`embstore explore` in Chromium, with 100,000 tokens of an hour-long recording."""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl
import psutil
import soundfile
from playwright.sync_api import Browser, Page, sync_playwright

from benchmarks._made_up import FEATURES, FRAMES, MODEL, random_windows
from embstore.ingest.fingerprints import content_digest, stamp
from embstore.schemas.manifest import place_digest
from embstore.schemas.tables import CORPUS_TABLES
from tests.support.explored import exploring
from tests.support.stores import write_store

_RATE, _STEP_SECONDS, _LAYERS = 44_100, 10.1, 3
_POOL = """
import sys, time, embstore, polars, xarray, dask.array
store, tokens = embstore.open(sys.argv[1]), polars.read_parquet(sys.argv[2])
start = time.perf_counter()
store.pool(store.models[0], tokens, "token", layers=1).values
print(time.perf_counter() - start)
"""
# The milliseconds from a key until a sound starts, which follows its picture, or until a map shows.
_TIMERS = """
const start = AudioBufferSourceNode.prototype.start;
AudioBufferSourceNode.prototype.start = function (...when) {
  start.apply(this, when);
  window.heard?.();
};
window.timed = (key, sounds) => new Promise((done) => {
  const began = performance.now(), end = () => done(performance.now() - began);
  const map = document.getElementById("map");
  const look = () => (map.ariaBusy === "true" ? setTimeout(look) : end());
  window.heard = end;
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
  if (!sounds) look();
});
"""


def run(device: object, tokens: int = 100_000, utterances: int = 360) -> None:
    if not shutil.which("chromium"):
        print("explore: not run, since Chromium is not installed")
        return
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        root = Path(scratch)
        _write(root, tokens, utterances)
        _measure(root, playwright.chromium.launch(executable_path=shutil.which("chromium")), tokens)


def _write(root: Path, count: int, utterances: int) -> None:
    random, names = np.random.default_rng(0), [f"u{n:05}" for n in range(utterances)]
    samples = round(utterances * _STEP_SECONDS * _RATE)
    (root / "corpus").mkdir()
    soundfile.write(
        sound := root / "corpus/hour.wav", random.integers(-999, 999, samples, np.int16), _RATE
    )
    starts, content = np.arange(utterances) * _STEP_SECONDS, content_digest(sound)
    table = pl.DataFrame({"utterance": names, "recording": "hour"}).with_columns(
        speaker=pl.format("s{}", pl.row_index() % 20), start=starts, end=starts + 10.005
    )
    edges = ((pl.col(each) * 16_000).round().cast(pl.Int64) for each in ("start", "end"))
    keys = table.select("utterance", audio=pl.format(f"{content}:{{}}:{{}}", *edges))
    seen = {"file": place_digest(sound), "stamp": stamp(sound), "content": content}  # As by ingest.
    keys = keys.with_columns(pl.lit(value).alias(name) for name, value in seen.items())
    sources = pl.concat([CORPUS_TABLES["sources"].to_frame(), keys], how="diagonal")
    values = random.standard_normal((FRAMES + utterances, _LAYERS, FEATURES)).astype(np.float16)
    states = {name: values[n : n + FRAMES] for n, name in enumerate(names)}
    write_store(root / "store", {"utterances": table, "sources": sources}, states, MODEL)
    windows = random_windows(count, utterances, 3, 8)
    offsets = pl.col("row") // FRAMES * _STEP_SECONDS
    windows.select(
        "utterance",
        pl.col("start", "end") + offsets,
        token=pl.format("t{}", pl.row_index()),
        word=pl.format("word{}", "count"),
    ).write_parquet(root / "tokens.parquet")
    coded = {"token": [f"t{n}" for n in range(200)], "variant": ["a", "b"] * 100, "drawn": "random"}
    pl.DataFrame(coded).write_csv(root / "codes.csv")


def _measure(root: Path, browser: Browser, count: int) -> None:
    store, sheet = root / "store", root / "tokens.parquet"
    for _ in range(2):  # The second time the store is warm, as it is for the page.
        began = time.perf_counter()
        pooling = float(subprocess.check_output([sys.executable, "-c", _POOL, store, sheet]))
        script = time.perf_counter() - began
    options = ["--store", store, "--tokens", sheet, "--audio", root / "corpus"]
    page = browser.new_page(viewport={"width": 1920, "height": 1080})
    page.add_init_script(_TIMERS)

    began = time.perf_counter()
    with exploring(*options) as server:
        opened = time.perf_counter()
        page.goto(server.link)
        page.wait_for_selector("#map[aria-busy=false]", timeout=300_000)
        shown = time.perf_counter()
        assert f"{count:,} points" in page.inner_text("#caption")
        page.click("#about")  # Until then a browser plays nothing.
        _times(page, "][[]", sounds=False)
        layers, sounds = _times(page, "][[]" * 2, sounds=False), _times(page, "j" * 12)
        memory = _peak(server.pid)
    with exploring(*options, "--codes", root / "codes.csv", "--label", "variant") as server:
        page.goto(server.link)
        page.wait_for_selector("#curve", timeout=300_000)
        page.click("#about")
        codes = _times(page, "12" * 8)
        page.wait_for_selector("#saved:text-is('Saved')")
        assert pl.read_csv(root / "codes.csv").height == 216
        page.keyboard.press("m")
        page.wait_for_selector("#map[aria-busy=false]", timeout=300_000)
        _times(page, "]", sounds=False)
        memory = max(memory, _peak(server.pid))

    print(f"Explore {count:,} tokens of {FEATURES} features")
    for what, theirs, ours in [
        ("from the command, against a script that pools a layer", script, shown - began),
        ("from the link, against the pooling alone", pooling, shown - opened),
    ]:
        share = ours / (2 * theirs + 1)
        print(
            f"  first map {what}: {ours:.2f} s and {theirs:.2f} s; {share:.2f} of twice that + 1 s"
        )
    for what, times in [
        ("a layer seen before", layers),
        ("a token's picture and sound", sounds),
        ("the next token to code, during refits", codes),
    ]:
        print(f"  {what}: median {median(times):.0f} ms, longest {max(times):.0f} ms")
    print(f"  the server's peak: {memory:.2f} GB")


def _times(page: Page, keys: str, *, sounds: bool = True) -> list[float]:
    """At the pace of a quick listener."""
    times = []
    for key in keys:
        time.sleep(0.7 if sounds else 0.3)
        times.append(page.evaluate("([key, sounds]) => timed(key, sounds)", [key, sounds]))
    return times


def _peak(pid: int) -> float:
    """In gigabytes. Without /proc, only what it holds at the end."""
    if (status := Path(f"/proc/{pid}/status")).exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024e-9
    return float(psutil.Process(pid).memory_info().rss * 1e-9)
