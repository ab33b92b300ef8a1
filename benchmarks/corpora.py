"""Reading many recordings in each format, and planning their ingest."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import timed
from embstore.ingest.corpora import read_corpus
from tests.support.corpora import align
from tests.support.formats import FORMATS, RATE, Take

RECORDINGS = 10_000
READERS = "mfa elan timit buckeye kaldi lhotse coraal lab table".split()

_PHRASE = ["the:DH AH0", "test:T EH1 S T", "and:AE1 N", "she:SH IY1", "went:W EH1 N T"]


def run(device: object) -> None:
    print("Reading 200 and 2,000 recordings of 15 words and 42 phones")
    for name in READERS:
        small, large = (_reading_seconds(name, count) for count in (200, 2000))
        print(f"  {name}: {small:.2f} s and {large:.2f} s; {large / small:.1f}×", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        FORMATS["mfa"](Path(folder, "corpus"), _takes(RECORDINGS))
        command = [sys.executable, "-m", "embstore", "ingest", f"{folder}/corpus", "--dry-run"]
        command += ["--model", "mfcc", "--store", f"{folder}/store"]
        planned = timed(lambda: subprocess.check_output(command, stderr=subprocess.PIPE, text=True))
    assert f"{RECORDINGS:,} utterances" in planned.result
    print(f"  ingest --dry-run of {RECORDINGS:,} with TextGrids: {planned.seconds:.1f} s")


def _reading_seconds(name: str, count: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        FORMATS[name](Path(folder), _takes(count))
        measured = timed(read_corpus, Path(folder))
    assert measured.result.utterances.height == count and not measured.result.failures
    return measured.seconds


def _takes(count: int) -> list[Take]:
    """The audio differs from file to file, and every speaker has twenty."""
    tiers = align(_PHRASE * 3, phone_seconds=0.02)
    return [
        Take(f"s{n // 20}_{n % 20}", f"s{n // 20}", np.full(RATE, n, np.int16), **tiers)
        for n in range(count)
    ]
