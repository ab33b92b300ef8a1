"""A folder or a hub id stands only for the model that came from it."""

import shutil
from pathlib import Path

import pytest

import embstore
from embstore import InputError
from tests.support.stores import write_speakers


def test_a_namesake_is_not_the_model(cli, tiny_model):
    for run in ("run1", "run2"):
        shutil.copytree(tiny_model(), f"{run}/checkpoint-500")
    write_speakers(Path("corpus"), takes=1)
    cli("ingest", "corpus", "--model", "run1/checkpoint-500")
    for other in ("run2/checkpoint-500", "facebook/checkpoint-500", "run1/checkpoint-500:cutoff"):
        with pytest.raises(InputError, match=r"has no model .* It has checkpoint-500"):
            embstore.open("store").sets(other)

    models = "--model", "second=run2/checkpoint-500", "--model", "run1/checkpoint-500:untrained"
    cli("ingest", "corpus", *models)
    store = embstore.open("store")
    for asked, name in {
        "checkpoint-500": "checkpoint-500",
        str(Path("run1/checkpoint-500").absolute()): "checkpoint-500",
        "./run2/checkpoint-500/": "second",
        "run1/checkpoint-500:untrained": "checkpoint-500:untrained",
    }.items():
        assert store.sets(asked)[0].name == name
