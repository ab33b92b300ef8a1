"""A corpus and a store to explore, in which each layer shows whether a cluster is reduced."""

import subprocess
import sys
from contextlib import contextmanager
from itertools import product

import httpx
import numpy as np
import polars as pl

import embstore
from tests.support.corpora import align, write_aligned
from tests.support.stores import random_states, write_store

MODEL = "made-up"
MARKUP = "<img/src=x/onerror=alert(1)>"
_FORMS = ["test:T EH1 S T", "test:T EH1 S", "hand:HH AE1 N D", "hand:HH AE1 N"]


def write_explored(root):
    """`corpus`, `store` and the `results` of a probe: 8 speakers and 160 clusters."""
    random = np.random.default_rng(0)
    for seed, (speaker, take) in enumerate(product(range(8), range(5))):
        tiers = align([*random.choice(_FORMS, 4), f"{MARKUP}:AH0"])
        write_aligned(root / f"corpus/s{speaker}/s{speaker}_{take}.wav", 1.3, tiers, seed)
    store = embstore.ingest_corpus(root / "corpus", root / "store", models="mfcc")
    states = random_states(store.utterances, layers=5)
    for token in embstore.find_tokens(store, "ccr").filter("reduced").iter_rows(named=True):
        frames = slice(round(token["CC_start"] * 50) - 1, round(token["CC_end"] * 50))
        states[token["utterance"]][frames] += (0.9 * np.eye(5, 8)).astype(np.float16)
    tables = {name: store.table(name) for name in ("utterances", "sources")}
    store = write_store(root / "store", tables, states, MODEL)
    embstore.probe(store, models=MODEL, windows="CC", classifier="lda", out=root / "results")
    return root


def written(path="codes.csv"):
    return pl.read_csv(path, infer_schema=False)


def admitted(link):
    """A client with the cookie, and the query that has the key."""
    client = httpx.Client(base_url=link.partition("/?")[0])
    return client, dict(httpx.URL(client.get(link).headers["location"]).params)


@contextmanager
def exploring(*options):
    """`embstore explore` as a process of its own, with its `link`."""
    command = [sys.executable, "-m", "embstore", "explore", "--no-browser", *map(str, options)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            process.link = process.stdout.readline().split()[-1]
            yield process
        finally:
            process.kill()
