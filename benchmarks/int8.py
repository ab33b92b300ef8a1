"""What `--precision int8` saves and costs, on real speech, from the float16 store's own values."""

import tempfile
from pathlib import Path

import polars as pl

import embstore
from benchmarks._speech import MODEL, lacks_speech, store_of
from tests.support.stores import write_store


def run(device: object) -> None:
    if lacks_speech("int8"):
        return
    store = embstore.open(store_of("librispeech"))
    tables = {name: store.table(name) for name in ("utterances", "sources", "words", "phones")}
    states = {
        name: store.hidden(MODEL, name).values.swapaxes(0, 1).astype("float16")
        for name in store.utterances["utterance"]
    }
    with tempfile.TemporaryDirectory() as temporary:
        small = write_store(Path(temporary, "store"), tables, states, precision="int8")
        before, after = (_scores(each, str(device)) for each in (store, small))
    moved = 100 * (after["score"] - before["score"]).abs()
    is_mean, [stored] = before["layer"] == "mean", small.manifest.sets
    print(
        f"int8\n  {stored.bytes / store.sets(MODEL)[0].bytes:.0%} of the space, with an error of "
        f"at most {max(each.error for each in stored.checks):.2%}\n  a layer's accuracy moves by "
        f"{moved.filter(~is_mean).mean():.2f} points on average and {moved.max():.2f} at most, "
        f"and a mean over layers by at most {moved.filter(is_mean).max():.2f}"
    )


def _scores(store, device: str) -> pl.DataFrame:
    intervals = embstore.probe(store, windows=["CC", "C1:50%"], device=device).intervals
    return intervals.filter(model=store.trained_models[0], metric="balanced_accuracy")
