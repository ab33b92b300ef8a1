"""Format version 1 stays readable, by embstore and by the reader on the format page."""

import hashlib
import json
import re
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import embstore
from embstore.schemas.manifest import (
    AccuracyCheck,
    CorpusEntry,
    FeatureSet,
    Manifest,
    Model,
    TableFile,
)
from embstore.schemas.tables import CORPUS_TABLES, INDEX, SHARDS
from tests.support import format1
from tests.support.models import worst_error
from tests.support.stores import write_speakers

PAGE = (Path(__file__).parent.parent / "docs/format.md").read_text()


@pytest.fixture(scope="module")
def plain_rows():
    """Every index row of a store with its times and values, by the page's functions alone."""
    page = {}
    exec(re.search(r"```python\n(.*?)\nroot = ", PAGE, re.DOTALL)[1], page)
    return lambda root: [
        (each["model"]["name"], row, *page["read_frames"](root, each, row))
        for each in page["read_manifest"](root)["sets"]
        for row in page["read_table"](root, each["index"]).to_dicts()
    ]


def through_embstore(store, model, row):
    if "#" not in row["audio"]:
        hidden = store.hidden(model, row["utterance"])
        return hidden["time"].values, hidden.values.swapaxes(0, 1)
    token = embstore.find_tokens(store, "ccr").filter(utterance=row["utterance"]).head(1)
    frames = store.pool(model, token, "CC", statistic="frames").values[0].swapaxes(0, 1)
    grid, first = store.sets(model)[0].grid, int(row["audio"].split(":")[-2])
    heard_from = 0 if model.endswith("cutoff") else round(token["CC_start"].item() * 16_000)
    return grid.times(heard_from, first + len(frames))[first:], frames


def test_the_kept_store_gives_its_values_to_both_readers(plain_rows):
    store, rows = embstore.open(format1.ROOT), plain_rows(format1.ROOT)
    assert {(model, row["utterance"]) for model, row, *_ in rows} == {
        (model, name) for model in format1.SETS for name in ("u0000", "u0002", "u0003")
    }
    for model, row, times, plain in rows:
        expected = format1.values(model, row["utterance"])
        if model == "small":
            assert 0 < worst_error(plain.swapaxes(0, 1), expected.swapaxes(0, 1)) < 0.01
        else:
            np.testing.assert_array_equal(plain, expected)
        our_times, ours = through_embstore(store, model, row)
        np.testing.assert_array_equal(ours, plain)
        np.testing.assert_allclose(our_times, times, rtol=0, atol=1e-9)
    assert set(store.table("withdrawn")["speaker"]) == {hashlib.sha256(b"bob").hexdigest()[:32]}
    assert store.phones.equals(format1.TABLES["phones"].filter(pl.col("utterance") != "u0001"))


def test_the_kept_store_is_sound_and_can_be_changed(cli):
    shutil.copytree(format1.ROOT, "store")
    cli("verify")
    cli("remove", "--speaker", "cy")
    cli("ingest", write_speakers(Path("corpus"), takes=1), "--model", "mfcc")
    cli("verify")
    np.testing.assert_array_equal(
        embstore.open().hidden("plain", "u0003"), format1.values("plain", "u0003").swapaxes(0, 1)
    )


def test_todays_writer_writes_the_same_format(plain_rows, monkeypatch, tmp_path):
    format1.write(tmp_path / "new", monkeypatch)
    new, kept = (embstore.open(root).manifest.sets for root in (tmp_path / "new", format1.ROOT))
    files = {"id", "index", "shards", "bytes", "checks", "chunk_layers"}
    assert [each.model_dump(exclude=files) for each in new] == [
        each.model_dump(exclude=files) for each in kept
    ]
    np.testing.assert_equal(plain_rows(tmp_path / "new"), plain_rows(format1.ROOT))


def test_the_plain_reader_reads_what_ingest_writes(cli, plain_rows, tiny_model):
    variants = [f"--model={tiny_model()}{each}" for each in ("", ":clips2000", ":cutoff")]
    options = ["--tokens", "ccr", "--window", "CC", "--precision", "int8", "--compress"]
    cli("ingest", write_speakers(Path("corpus"), takes=1), *variants, "--model=mfcc", *options)
    store, rows = embstore.open(), plain_rows(Path("store"))
    assert len(rows) == 4 * 3
    for model, row, times, plain in rows:
        our_times, ours = through_embstore(store, model, row)
        np.testing.assert_array_equal(ours, plain)
        np.testing.assert_allclose(our_times, times, rtol=0, atol=1e-9)


def test_the_page_names_every_field_and_column():
    records = (Manifest, FeatureSet, Model, TableFile, AccuracyCheck, CorpusEntry)
    names = {name for record in records for name in record.model_fields}
    names |= {name for schema in (*CORPUS_TABLES.values(), INDEX, SHARDS) for name in schema}
    assert names <= set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", PAGE))))


@pytest.mark.parametrize("command", [["info"], ["verify", "--repair"], ["remove", "--superseded"]])
def test_a_newer_version_is_refused_whatever_it_holds(cli, command):
    Path("store").mkdir()
    Path("store/manifest.json").write_text(json.dumps({"format": "embstore", "version": 3}))
    assert "format version 3" in cli(*command, status=1).stderr
    assert [path.name for path in Path("store").iterdir()] == ["manifest.json"]
