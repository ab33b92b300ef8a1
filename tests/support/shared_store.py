"""A small store for the tests of remote readers, the service and exports."""

from functools import cache

import numpy as np
import polars as pl

from tests.support.stores import annotate, random_states, write_store

MODEL = "wav2vec2-base-960h"


@cache
def corpus():
    """Its tables, and the states of its utterances."""
    random = np.random.default_rng(0)
    forms = ["test:T EH1 S T", "test:T EH1 S", "hand:HH AE1 N D", "hand:HH AE1 N"]
    tables = vars(annotate([(f"voice{n % 12:02}", random.choice(forms, 4)) for n in range(48)]))
    return tables, random_states(tables["utterances"], features=16)


def write_shared_store(root, name=MODEL, **settings):
    return write_store(root, *corpus(), name, **settings)


def vowels():
    return corpus()[0]["phones"].filter(pl.col("label").str.ends_with("1"))


def plain_windows(tokens):
    """Each token's (frame, layer, feature), by a plain loop."""
    windows = []
    for utterance, start, end in tokens.select("utterance", "start", "end").rows():
        states = corpus()[1][utterance].astype(np.float32)
        centres = 200 + 320 * np.arange(len(states))
        windows.append(states[(round(start * 16_000) <= centres) & (centres < round(end * 16_000))])
    return windows


def plain_means(tokens):
    return np.stack([window.mean(axis=0) for window in plain_windows(tokens)])
