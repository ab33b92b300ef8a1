"""`embstore ingest`, as a user runs it."""

import json
import os
import shutil
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

import embstore
from embstore.ingest.execute import parcels
from embstore.ingest.execute.runner import Runner
from tests.support.corpora import align, noise, write_aligned, write_audio
from tests.support.models import PlainModel, save_tiny_model, worst_error

SECONDS = {"ann/a": 1, "ann/b": 20, "bob/c": 2.5}


@pytest.fixture
def corpus(tmp_path):
    for seed, (name, seconds) in enumerate(SECONDS.items()):
        write_aligned(tmp_path / f"corpus/{name}.wav", seconds, align(["test:T EH1 S T"]), seed)
    return tmp_path / "corpus"


@pytest.fixture
def ingest(cli, tiny_model):
    def run(corpus, *options, model=None, status=0):
        return cli("ingest", corpus, "--model", model or tiny_model(), *options, status=status)

    return run


def stored_frames():
    """Every frame ever written, live or not."""
    store = embstore.open()
    return sum(store.shards(each)["frames"].sum() for each in store.manifest.sets)


def names():
    return sorted(embstore.open().utterances["utterance"])


def assert_stored_is_plain(model, path, utterance=None):
    hidden = embstore.open().hidden(str(model), utterance or path.stem)
    assert worst_error(hidden, PlainModel(model)(soundfile.read(path, dtype="float32")[0])) < 1e-3


def test_several_models_are_stored_within_the_bound(cli, ingest, corpus, tiny_model, monkeypatch):
    monkeypatch.setitem(parcels._BATCH_SECONDS, "cpu", 100)  # So that 1 s and 20 s share a batch.
    result = ingest(corpus, "--model", tiny_model("whisper"))
    assert "3 utterances, 2 speakers" in result.stdout
    for kind in ("group-norm", "whisper"):
        for name in SECONDS:
            assert_stored_is_plain(tiny_model(kind), corpus / f"{name}.wav")
    summary = json.loads(cli("info", "--json").stdout)
    assert summary["models"] == ["group-norm", "whisper"]
    assert all(0 < each["error"] < 1e-3 for each in summary["sets"])


@pytest.mark.parametrize("kind", ["group-norm", "whisper"])
def test_a_long_utterance_is_encoded_in_pieces_on_one_grid(ingest, tmp_path, tiny_model, kind):
    wave = noise(65)
    write_audio(tmp_path / "long/a.wav", wave)
    ingest("long", model=tiny_model(kind))
    hidden, plain = embstore.open().hidden(kind, "a").values, PlainModel(tiny_model(kind))
    frames, reach = (3250, 0) if kind == "whisper" else (3249, 80)
    assert hidden.shape[1] == frames
    cuts = [frames * third // 3 for third in range(4)]
    for first, stop in pairwise(cuts):
        lead = min(first, 100)
        heard = wave[(first - lead) * 320 : (stop + 100) * 320 + reach]
        assert (
            worst_error(hidden[:, first:stop], plain(heard)[:, lead : lead + stop - first]) < 1e-3
        )


def test_a_row_of_a_table_is_heard_alone(ingest, corpus, tiny_model):
    Path("rows.csv").write_text("utterance,audio,start,end\nrow,corpus/ann/b.wav,7.5,9\n")
    ingest("rows.csv")
    hidden = embstore.open().hidden("group-norm", "row")
    assert hidden["time"][0] == 7.5125
    assert worst_error(hidden, PlainModel(tiny_model())(noise(20, 1)[120_000:144_000])) < 1e-3


def test_a_rerun_writes_nothing(ingest, corpus):
    ingest(corpus)
    before = Path("store/manifest.json").read_bytes()
    assert "Nothing to encode" in ingest(corpus).stderr
    assert Path("store/manifest.json").read_bytes() == before


def test_where_selects_utterances_and_a_rerun_adds_the_rest(ingest, corpus, tiny_model):
    ingest(corpus, "--where", "speaker = 'bob' AND \"end\" < 5")
    assert (names(), stored_frames()) == (["a", "b", "c"], 124)
    ingest(corpus)
    assert stored_frames() == 124 + 49 + 999
    assert_stored_is_plain(tiny_model(), corpus / "bob/c.wav")
    assert "keeps none" in ingest(corpus, "--where", "speaker = 'eve'", status=1).stderr
    assert "columns are utterance" in ingest(corpus, "--where", "age > 3", status=1).stderr


def test_further_layers_are_a_further_set(ingest, corpus, tiny_model):
    ingest(corpus, "--layers", "2")
    ingest(corpus)
    assert [each.layers for each in embstore.open().manifest.sets] == [(2,), (0, 1, 3)]
    assert_stored_is_plain(tiny_model(), corpus / "ann/a.wav")
    assert "layers conv0-conv6,0-3, and not 4" in ingest(corpus, "--layers", "4", status=1).stderr


def test_changed_audio_is_never_served_from_old_features(ingest, corpus, tiny_model):
    ingest(corpus)
    path, before = corpus / "ann/a.wav", stored_frames()
    times = path.stat()
    write_audio(path, noise(1, seed=9))
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    ingest(corpus, "--where", "speaker = 'bob'")
    with pytest.raises(embstore.InputError, match="no features"):
        embstore.open().hidden("group-norm", "a")
    ingest(corpus)
    assert stored_frames() == before + 49
    assert_stored_is_plain(tiny_model(), path)

    path.write_bytes(b"no longer audio")
    ingest(corpus, status=1)
    assert names() == ["b", "c"]


def test_new_annotations_names_and_places_cost_no_encoding(ingest, corpus, tiny_model):
    ingest(corpus)
    before = stored_frames()
    grid = corpus / "ann/a.TextGrid"
    grid.write_text(grid.read_text().replace('"test"', '"tess"'))
    for suffix in ("wav", "TextGrid"):
        (corpus / f"bob/c.{suffix}").rename(corpus / f"bob/d.{suffix}")
    ingest(corpus)
    ingest(shutil.move(corpus, "moved"))
    assert (names(), stored_frames()) == (["a", "b", "d"], before)
    assert embstore.open().words.filter(utterance="a")["label"].item() == "tess"
    assert_stored_is_plain(tiny_model(), Path("moved/bob/d.wav"))


def test_changed_weights_retire_the_old_features(ingest, corpus, tiny_model, tmp_path):
    folder = save_tiny_model("group-norm", tmp_path / "run/mine")
    ingest(corpus, model=folder)
    old = embstore.open().hidden("mine", "a").values
    save_tiny_model("group-norm", folder, seed=1)
    assert "mine has changed" in ingest(corpus, model=folder).stderr
    assert_stored_is_plain(folder, corpus / "ann/a.wav")
    store = embstore.open()
    assert store.models == ["mine"]
    np.testing.assert_array_equal(store.hidden(store.manifest.sets[0].name, "a"), old)

    namesake = save_tiny_model("group-norm", tmp_path / "other/mine", seed=2)
    assert "NAME=MODEL" in ingest(corpus, model=namesake, status=1).stderr
    ingest(corpus, model=f"theirs={namesake}")
    assert embstore.open().models == ["mine", "theirs"]


def test_a_second_corpus_is_added_and_never_overwrites_the_first(ingest, corpus, tmp_path):
    ingest(corpus)
    write_audio(tmp_path / "second/eve/e.wav", noise(1, seed=7))
    ingest("second")
    assert names() == ["a", "b", "c", "e"]
    write_audio(tmp_path / "third/a.wav", noise(1, seed=8))
    assert "from another corpus" in ingest("third", status=1).stderr


def test_two_tables_may_share_a_recording(ingest, corpus):
    for name, span in (("one", "0,2"), ("two", "2,4"), ("three", "3,5")):
        Path(f"{name}.csv").write_text(f"utterance,audio,start,end\n{name},corpus/ann/b.wav,{span}")
        ingest(f"{name}.csv")
    assert names() == ["one", "three"]


def test_a_second_corpus_is_not_added_in_silence(ingest, corpus):
    assert "other corpora" not in ingest(corpus).stderr
    write_audio(Path("more/eve/z.wav"), noise(1, 99))
    assert "also has 3 utterances of other corpora" in ingest("more").stderr


def test_deleted_audio_keeps_its_features_unless_pruned(ingest, corpus):
    ingest(corpus)
    shutil.rmtree(corpus / "bob")
    assert "1 stored utterance: c" in ingest(corpus).stderr
    assert embstore.open().hidden("group-norm", "c").shape == (4, 124, 32)
    ingest(corpus, "--prune")
    assert names() == ["a", "b"]


def test_metadata_is_remembered(ingest, corpus):
    Path("m.csv").write_text("audio,speaker,age\nann/a.wav,01,30\nann/b.wav,02,40\nbob/c.wav,01,30")
    ingest(corpus, "--metadata", "m.csv", "--where", "age < 35")
    ingest(corpus)
    rows = embstore.open().utterances.select("speaker", "age").rows()
    assert rows == [("01", 30), ("02", 40), ("01", 30)]


def test_failures_are_named_and_do_not_stop_the_rest(cli, ingest, corpus, tiny_model):
    (corpus / "ann/junk.wav").write_bytes(b"junk")
    write_audio(corpus / "ann/blip.wav", noise(0.01))
    write_audio(corpus / "ann/nan.wav", np.full(8000, np.nan))
    causes = ["junk.wav cannot be decoded", "blip (group-norm): It is too short", "not numbers"]
    for output in (
        ingest(corpus, status=1).stderr,
        ingest(corpus, status=1).stderr,
        cli("info").stdout,
    ):
        assert [output.count(cause) for cause in causes] == [1, 1, 1]
    assert_stored_is_plain(tiny_model(), corpus / "ann/a.wav")

    for seed, name in enumerate(("junk", "blip", "nan"), 10):
        write_audio(corpus / f"ann/{name}.wav", noise(1, seed))
    ingest(corpus)
    assert embstore.open().failures.is_empty()


def test_a_value_that_is_not_finite_is_never_stored(ingest, corpus, tiny_model, monkeypatch):
    encode = Runner.encode

    def spoil_the_long_one(runner, waves):
        return [
            each * np.float16("inf") if len(each) > 500 else each for each in encode(runner, waves)
        ]

    monkeypatch.setattr(Runner, "encode", spoil_the_long_one)
    assert "b (group-norm): The model gives a value" in ingest(corpus, status=1).stderr
    assert stored_frames() == 49 + 124
    assert_stored_is_plain(tiny_model(), corpus / "bob/c.wav")


def test_an_interrupted_ingest_keeps_its_commits_and_resumes(
    ingest, tmp_path, tiny_model, monkeypatch
):
    paths = [write_audio(tmp_path / f"many/{seed:02}.wav", noise(1, seed)) for seed in range(24)]
    monkeypatch.setitem(parcels._PARCEL_SECONDS, "cpu", 1)
    encode, calls = Runner.encode, iter(range(1000))

    def interrupt_midway(runner, waves):
        if next(calls) == 12:
            raise KeyboardInterrupt
        return encode(runner, waves)

    monkeypatch.setattr(Runner, "encode", interrupt_midway)
    ingest("many", status=1)
    assert 0 < embstore.open().manifest.sets[0].utterances < 24
    ingest("many")
    assert stored_frames() == 24 * 49
    assert len(embstore.open().manifest.sets[0].index) <= 4
    store, plain = embstore.open(), PlainModel(tiny_model())
    for seed, path in enumerate(paths):
        assert worst_error(store.hidden("group-norm", path.stem), plain(noise(1, seed))) < 1e-3


def test_a_dry_run_and_a_small_disk_write_nothing(ingest, corpus, monkeypatch):
    assert "group-norm  0-3" in ingest(corpus, "--dry-run").stdout
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    assert "GB free" in ingest(corpus, status=1).stderr
    assert not Path("store").exists()


def test_a_folder_that_is_not_a_store_is_left_alone(ingest, corpus):
    before = sorted(corpus.rglob("*"))
    assert "not a store" in ingest(corpus, "--store", corpus, status=1).stderr
    assert sorted(corpus.rglob("*")) == before
