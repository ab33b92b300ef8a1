"""`--precision int8` and `--compress`."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import soundfile

import embstore
from embstore.schemas.tables import UTTERANCES
from tests.support.models import PlainModel, worst_error
from tests.support.stores import contents, write_speakers, write_store

TABLE = pl.DataFrame([("a", "a", "ann", 0.0, 4.02)], UTTERANCES, orient="row")
RANDOM = np.random.default_rng(0)
NORMAL = RANDOM.standard_normal((200, 2, 70))
STATES = {
    "normal": NORMAL,
    "one huge feature": NORMAL * np.where(np.arange(70) == 3, 1000, 1),
    "heavy tails": RANDOM.standard_cauchy(NORMAL.shape).clip(-6e4, 6e4),
    "the largest": np.sign(NORMAL) * 65504,
    "the smallest": np.sign(NORMAL) * 6e-8,
    "every size": NORMAL * np.exp2(RANDOM.uniform(-24, 13, (200, 2, 1))),
}


@pytest.fixture
def ingest(cli, tiny_model):
    write_speakers(Path("corpus"), takes=1)
    return lambda *options, **how: cli("ingest", "corpus", "--model", tiny_model(), *options, **how)


@pytest.mark.parametrize("kind", STATES)
def test_int8_stays_within_one_percent_and_records_its_error(kind):
    states = STATES[kind].astype(np.float16)
    store = write_store(Path("store"), {"utterances": TABLE}, {"a": states}, precision="int8")
    error = worst_error(store.hidden("made-up", "a"), states.swapaxes(0, 1).astype(np.float64))
    (check,) = store.manifest.sets[0].checks
    assert error < check.bound == 0.01
    assert check.error == pytest.approx(error, rel=1e-3)


def test_zero_stays_zero():
    zeros = {"a": np.zeros_like(NORMAL)}
    store = write_store(Path("store"), {"utterances": TABLE}, zeros, precision="int8")
    assert not store.hidden("made-up", "a").values.any()


def test_values_that_int8_would_spoil_are_refused():
    between_two_codes = np.full_like(NORMAL, 60.5**2)
    between_two_codes[..., ::32] = 127**2
    with pytest.raises(embstore.InputError, match="over 1%"):
        write_store(Path("s"), {"utterances": TABLE}, {"a": between_two_codes}, precision="int8")


def test_an_int8_ingest_is_close_to_transformers_and_info_says_how_close(cli, ingest, tiny_model):
    ingest("--precision", "int8")
    plain, store = PlainModel(tiny_model()), embstore.open()
    error = max(
        worst_error(store.hidden("group-norm", path.stem), plain(soundfile.read(path)[0]))
        for path in Path("corpus").rglob("*.wav")
    )
    (summary,) = json.loads(cli("info", "--json").stdout)["sets"]
    assert summary["precision"] == "int8"
    assert summary["error"] == pytest.approx(error, rel=0.02)
    assert error < 0.01

    before = contents(store)
    cli("remove", "--speaker", "annika")
    assert contents(embstore.open()).items() < before.items()  # Nothing is rounded again.


@pytest.mark.parametrize(("stored", "asked"), [("int8", "float16"), ("float16", "int8")])
def test_another_precision_than_the_stored_one_is_refused(ingest, stored, asked):
    ingest("--precision", stored, "--where", "speaker = 'annika'")
    refusal = ingest("--precision", asked, status=1).stderr
    assert f"layers 0-3 of group-norm in {stored}, and --precision {asked} cannot" in refusal
    assert f"remove --model group-norm --store {Path('store').resolve()}" in refusal
    assert "uncompressed" in ingest("--compress", status=1).stderr
    assert stored in ingest().stdout
    assert [(each.precision, each.utterances) for each in embstore.open().manifest.sets] == [
        (stored, 3)
    ]


def test_acoustic_features_stay_float16_and_the_plan_says_so(ingest):
    for _ in range(2):
        assert "mfcc        0       float16" in ingest("--model=mfcc", "--precision=int8").stdout


def test_compression_changes_no_value(ingest):
    ingest("--model", "logmel")
    ingest("--model", "logmel", "--compress", "--store", "packed")
    plain, packed = embstore.open(), embstore.open("packed")
    assert contents(packed) == contents(plain)
    assert packed.manifest.bytes_of_shards < plain.manifest.bytes_of_shards
