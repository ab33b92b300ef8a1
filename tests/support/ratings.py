"""A made-up store of rated utterances, with a cue to each rating planted in it."""

import numpy as np
import polars as pl

from embstore.schemas.tables import INTERVALS
from tests.support.stores import WAV2VEC2_GRID, write_store

LAYERS, FEATURES = 6, 16
CUED_LAYER = 5
WORD_FRAMES = 3
CUED_WORD = "cue"


def rated_store(root, speakers=20, each=16, **columns):
    """`momentary` shows in one word of each utterance, and `layered` in one layer throughout.

    Other words and layers hold other values in the same feature, so a plain mean blurs the cue.
    """
    random, count = np.random.default_rng(0), speakers * each
    momentary, layered = random.uniform(1, 7, count), random.integers(1, 8, count)
    states, words, ends = {}, [], []
    for number in range(count):
        name, length = f"u{number:04}", random.integers(6, 12)
        values = 0.1 * random.standard_normal((length, WORD_FRAMES, LAYERS, FEATURES))
        in_words, in_layers = random.uniform(-1.5, 1.5, length), random.uniform(-1.5, 1.5, LAYERS)
        cued = random.integers(length)
        in_words[cued] = (momentary[number] - 4) / 2
        in_layers[CUED_LAYER - 1] = (layered[number] - 4) / 2
        values[..., :3] += in_words[:, None, None, None]
        values[..., 3:6] += in_layers[:, None]
        # Every word and layer has a mark of its own, so the cued ones do not stand out.
        said = np.where(np.arange(length) == cued, 0, random.integers(1, 4, length))
        values[..., 6:10] += 2 * np.eye(4)[said, None, None]
        values[..., 10:] += 2 * np.eye(LAYERS)
        states[name] = values.reshape(-1, LAYERS, FEATURES)
        edges = 0.02 * WORD_FRAMES * np.arange(length + 1)
        labels = [(CUED_WORD, "a", "b", "c")[word] for word in said]
        words += zip([name] * length, edges[:-1], edges[1:], labels, strict=True)
        ends.append(edges[-1] + 0.01)
        assert WAV2VEC2_GRID.count(round(ends[-1] * 16_000)) == len(states[name])
    utterances = pl.DataFrame(
        {"utterance": list(states), "recording": list(states)}
        | {"speaker": [f"s{number // each:02}" for number in range(count)]}
        | {"start": 0.0, "end": ends, "momentary": momentary, "layered": layered}
    ).with_columns(**columns)
    tables = {"utterances": utterances, "words": pl.DataFrame(words, INTERVALS, orient="row")}
    return write_store(root, tables, states, layers=range(1, LAYERS + 1))
