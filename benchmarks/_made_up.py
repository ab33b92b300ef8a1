"""A store of a base model's shape, with random values, and windows in it."""

from pathlib import Path

import numpy as np
import polars as pl

from embstore.schemas.tables import UTTERANCES
from tests.support.stores import write_store

MODEL = "made-up"
FRAMES, LAYERS, FEATURES = 500, 13, 768
FRAME_BYTES = 2 * LAYERS * FEATURES
_HOP = 0.02


def write_made_up(
    root: Path, utterances: int, layers: int = LAYERS, step: int = 1
) -> list[np.ndarray]:
    """Each utterance takes 10 MB. Returns their states, in the order of the store's rows."""
    shape = (FRAMES + step * utterances, layers, FEATURES)
    values = np.random.default_rng(0).standard_normal(shape, np.float32).astype(np.float16)
    states = {_name(number): values[step * number :][:FRAMES] for number in range(utterances)}
    rows = [(name, name, "speaker", 0.0, FRAMES * _HOP + 0.005) for name in states]
    write_store(root, {"utterances": pl.DataFrame(rows, UTTERANCES, orient="row")}, states, MODEL)
    return list(states.values())


def random_windows(count: int, utterances: int, shortest: int, longest: int) -> pl.DataFrame:
    """Tokens in no order, with the `row` of the store at which each starts and its `count`."""
    random = np.random.default_rng(1)
    numbers = random.integers(utterances, size=count)
    firsts = random.integers(FRAMES - longest, size=count)
    counts = random.integers(shortest, longest + 1, size=count)
    return pl.DataFrame(
        {
            "utterance": [_name(number) for number in numbers],
            "start": firsts * _HOP + 0.005,
            "end": (firsts + counts) * _HOP + 0.005,
            "row": numbers * FRAMES + firsts,
            "count": counts,
        }
    )


def _name(number: int) -> str:
    return f"u{number:05}"
