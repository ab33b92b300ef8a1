"""Real speech in EMBSTORE_TEST_DATA, and its stores, which are kept in build/stores."""

import os
from pathlib import Path

import embstore

MODEL = "facebook/wav2vec2-base-960h"


def lacks_speech(work: str) -> bool:
    if lacks := not os.environ.get("EMBSTORE_TEST_DATA"):
        print(f"{work}\n  Skipped: EMBSTORE_TEST_DATA is not set")
    return lacks


def speech(name: str) -> Path:
    return Path(os.environ["EMBSTORE_TEST_DATA"], name)


def store_of(name: str) -> Path:
    """Only the first call encodes anything."""
    store = Path("build", "stores", name).absolute()
    embstore.ingest_corpus(speech(name), store, models=[MODEL, "mfcc"])
    return store
