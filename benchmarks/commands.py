"""How long the commands take that should have nothing to do, start-up included."""

import tempfile
from pathlib import Path

import numpy as np
import soundfile
import torch

from benchmarks.harness import command, timed

FILES = 10_000


def run(device: torch.device) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        corpus, store = Path(temporary, "corpus"), ["--store", f"{temporary}/store"]
        random = np.random.default_rng(0)
        for number in range(FILES):
            path = corpus / f"speaker{number % 100}" / f"{number}.wav"
            path.parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(path, 0.1 * random.standard_normal(8000), 16_000)
        ingest = ["ingest", str(corpus), "--model", "mfcc", *store]
        for name, arguments in {
            f"ingest of mfcc, {FILES:,} files": ingest,
            "the same again, with nothing to do": ingest,
            "info": ["info", *store],
            "--help": ["--help"],
        }.items():
            print(f"{name}: {timed(command, *arguments).seconds:.2f} s", flush=True)
