"""Probes on a made-up store with a vector for each utterance, so that a run takes a moment."""

from pathlib import Path
from tempfile import mkdtemp

import numpy as np
import polars as pl
import torch

from embstore.probes.analysis.estimates import analyse
from embstore.probes.fit.study_plan import plan_study
from embstore.probes.fit.study_run import run_plan
from embstore.probes.recipes.loading import check_recipe
from embstore.schemas.tables import UTTERANCES
from tests.support.stores import write_store


def tabular_store(vectors, speakers, seconds=0.1, **columns):
    """An utterance for each row of (token, layer, feature), whose frames all hold that row."""
    names = [f"u{number:05}" for number in range(len(vectors))]
    ends = np.broadcast_to(seconds, len(names)).round(3)
    utterances = pl.DataFrame(
        [names, names, [f"s{each}" for each in speakers], 0 * ends, ends], UTTERANCES, orient="col"
    ).with_columns(pl.Series(name, values) for name, values in columns.items())
    frames = (np.round(ends * 16_000).astype(int) - 400) // 320 + 1
    states = {
        name: np.repeat(row[None], n, 0)
        for name, row, n in zip(names, vectors, frames, strict=True)
    }
    layers = range(1, vectors.shape[1] + 1)
    return write_store(Path(mkdtemp(dir=".")), {"utterances": utterances}, states, layers=layers)


def analysed(store, *experiments, **recipe):
    usual = {"name": "x", "tokens": "utterances", "windows": ["utterance"]}
    table = {"name": "x", "experiment": [usual | each for each in experiments]} | recipe
    plan = plan_study(store, check_recipe(table, "test"), "x")
    return analyse(run_plan(plan, torch.device("cpu"), Path("fits")))
