"""Times fastabx on saved frames. It needs Python 3.12, and so an environment of its own."""

import json
import sys
import time
from pathlib import Path

import fastabx
import numpy as np
import polars as pl
import torch

folder, (by, across) = Path(sys.argv[1]), json.loads(sys.argv[2])
tokens = pl.read_parquet(folder / "tokens.parquet")
frames = torch.from_numpy(np.load(folder / "frames.npy"))
spans = dict(enumerate(tokens.select("first", "end").rows()))
dataset = fastabx.Dataset(
    tokens.drop("first", "end"), fastabx.InMemoryAccessor(spans, frames, torch.device("cpu"))
)
dataset.normalize_()

start, processor = time.perf_counter(), time.process_time()
task = fastabx.Task(dataset, on="phone", by=by or None, across=across or None)
context = tuple(name for name in by if name != "speaker")
levels = [context, "speaker"] if context else ["speaker"]
error = fastabx.Score(task, "angular", progress=False).collapse(levels=levels)
times = [time.perf_counter() - start, time.process_time() - processor]
print(json.dumps([*times, 1 - error]))
