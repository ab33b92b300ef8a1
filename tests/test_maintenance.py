"""`embstore verify` and `embstore remove`, and a store that is shared or moved."""

import json
import os
import re
import shutil
import stat
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import embstore
from embstore import StoreError
from tests.support.corpora import noise, write_audio
from tests.support.docs import commands
from tests.support.stores import (
    DAMAGE,
    SPEAKERS,
    contents,
    every_byte,
    flip_a_bit,
    use_small_parcels,
    write_speakers,
)

MODELS = ["--model", "mfcc", "--model", "logmel", "--model", "mfcc:clips"]
CLIPS = ["--tokens", "ccr", "--window", "CC"]


@pytest.fixture(scope="module")
def original(tmp_path_factory, cli):
    folder = tmp_path_factory.mktemp("maintenance")
    corpus, sheet = write_speakers(folder / "corpus"), folder / "speakers.csv"
    sheet.write_text("speaker,town\n" + "".join(f"{name},{name}ville\n" for name in SPEAKERS))
    with pytest.MonkeyPatch.context() as monkeypatch:
        use_small_parcels(monkeypatch)
        cli("ingest", corpus, *MODELS, *CLIPS, "--metadata", sheet, "--store", folder / "store")
    return folder


@pytest.fixture(scope="module")
def truth(original):
    return contents(embstore.open(original / "store"))


@pytest.fixture
def root(original, tmp_path, monkeypatch):
    use_small_parcels(monkeypatch)
    return shutil.copytree(original / "store", tmp_path / "store")


@pytest.fixture
def ingest(cli, original):
    def run(*options, corpus=original / "corpus", status=0):
        return cli("ingest", corpus, *MODELS, *CLIPS, *options, status=status)

    return run


def files(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


def clips(store, speakers=SPEAKERS):
    tokens = embstore.find_tokens(store, "ccr").filter(pl.col("speaker").is_in(speakers))
    return store.pool("mfcc:clips", tokens, "CC", statistic="frames").values


def others(values, speaker="bartholomew"):
    return {key: each for key, each in values.items() if not key[1].startswith(speaker)}


def a_file(root, kind):
    store = embstore.open(root)
    mfcc = store.sets("mfcc")[0]
    named = {"index": mfcc.index[0], "shards": mfcc.shards[0], **store.manifest.tables}
    paths = {name: file.path for name, file in named.items()}
    paths["shard"] = f"features.zarr/{mfcc.id}/hidden/c.1.0.0"
    paths["zarr"] = f"features.zarr/{mfcc.id}/hidden/zarr.json"
    return root / paths[kind]


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("kind", ["shard", "index", "shards", "utterances", "phones"])
def test_damage_is_an_error_to_a_reader_and_is_named_by_verify(cli, root, kind, damage):
    DAMAGE[damage](path := a_file(root, kind))
    with pytest.raises(StoreError, match=path.name):
        store = embstore.open()
        contents(store), store.phones
    (problem,) = json.loads(cli("verify", "--json", status=1).stdout)
    assert root / problem["path"] == path


@pytest.mark.parametrize("damage", DAMAGE)
def test_nothing_touches_a_store_whose_manifest_is_damaged(cli, ingest, root, damage):
    DAMAGE[damage](root / "manifest.json")
    before = files(root)
    for command in (["info"], ["verify"], ["verify", "--repair"], ["remove", "--superseded"]):
        assert "manifest.json" in cli(*command, status=1).stderr
    ingest(status=1)
    assert files(root) == before


@pytest.mark.parametrize(
    "kind", ["shard", "index", "shards", "zarr", "utterances", "sources", "failures"]
)
def test_repair_and_ingest_restore_every_value(cli, ingest, root, truth, kind):
    flip_a_bit(a_file(root, kind))
    cli("verify", "--repair")
    assert "is sound" in cli("verify").stdout
    encoded = "Nothing to encode" not in ingest().stderr
    assert encoded == (kind in ("shard", "index", "shards"))
    assert contents(embstore.open()) == truth
    assert embstore.open().utterances["town"].n_unique() == 3
    cli("remove", "--superseded")
    cli("verify")
    assert contents(embstore.open()) == truth


def test_a_table_that_two_models_share_is_repaired_for_both(cli, original):
    cli("ingest", original / "corpus", "--model", "mfcc", "--model", "logmel")
    first, second = embstore.open().manifest.sets
    assert first.index == second.index
    flip_a_bit(Path("store", first.index[0].path))
    cli("verify", "--repair")
    assert "is sound" in cli("verify").stdout


def test_a_lost_table_costs_no_corpus_its_features(cli, ingest, root, truth):
    for seed, name in enumerate(("eve/same", "eve/changed", "fay/deleted"), 50):
        write_audio(Path(f"second/{name}.wav"), noise(0.5, seed))
    second = ["ingest", "second", "--model", "mfcc"]
    cli(*second)
    before = contents(embstore.open())
    a_file(root, "words").unlink()
    cli("verify", "--repair")
    assert "drops the features" not in ingest().stderr

    write_audio(Path("second/eve/changed.wav"), noise(0.5, seed=60))
    Path("second/fay/deleted.wav").unlink()
    assert re.search(r"mfcc +0 +float16 +1 .* 1\n", cli(*second).stdout)
    cli("remove", "--speaker", "annika")
    after = contents(embstore.open())
    assert after.pop(("mfcc", "changed")) != before["mfcc", "changed"]
    assert after == others(truth, "annika") | {("mfcc", "same"): before["mfcc", "same"]}
    assert b"deleted" not in every_byte(root)


def test_verify_names_exactly_the_utterances_that_a_lost_shard_spoils(cli, root, truth):
    a_file(root, "shard").unlink()
    store, unreadable = embstore.open(), []
    for name in store.utterances["utterance"].sort():
        try:
            store.hidden("mfcc", name).compute()
        except StoreError:
            unreadable.append(name)
    assert unreadable
    assert f"  mfcc: {', '.join(unreadable)}\n" in cli("verify", status=1).stdout
    cli("verify", "--repair")
    assert truth.keys() - contents(embstore.open()).keys() == {("mfcc", n) for n in unreadable}


def test_a_removed_speaker_leaves_no_byte_and_the_rest_is_unchanged(cli, root, truth):
    before = embstore.open()
    theirs = [before.hidden(name, "bartholomew_2").values[0] for name in ("mfcc", "logmel")]
    theirs += list(clips(before, ["bartholomew"])[:, 0])
    traces = [b"bartholomew", *(row.astype("<f2").tobytes() for each in theirs for row in each)]
    disk, kept_clips = every_byte(root), clips(before, ["annika", "cordelia"])
    assert all(trace in disk for trace in traces)

    assert "Removed 4 utterances" in cli("remove", "--speaker", "bartholomew").stdout
    disk = every_byte(root)
    assert not any(trace in disk for trace in traces)
    assert contents(embstore.open()) == others(truth)
    np.testing.assert_array_equal(clips(embstore.open()), kept_clips)
    assert "8 utterances, 2 speakers" in cli("info").stdout
    cli("verify")
    with pytest.raises(StoreError, match="open it again"):
        before.hidden("mfcc", "bartholomew_2").compute()


def test_a_removed_speaker_stays_out_until_readmitted(cli, ingest, root, original, truth):
    corpus = shutil.copytree(original / "corpus", Path("corpus"))
    (corpus / "bartholomew/junk.wav").write_bytes(b"junk")
    ingest(corpus=corpus, status=1)
    cli("remove", "--speaker", "bartholomew")
    assert b"bartholomew" not in every_byte(root)

    write_audio(corpus / "bartholomew/later.wav", noise(1, seed=99))
    result = ingest("--metadata", original / "speakers.csv", corpus=corpus, status=1)
    assert "Left out 5 utterances" in result.stderr
    assert "junk.wav" in result.stderr
    assert b"bartholomew" not in every_byte(root)

    for name in ("junk", "later"):
        (corpus / f"bartholomew/{name}.wav").unlink()
    (corpus / "bartholomew").rename(corpus / "incognito")
    assert "Left out 4 utterances" in ingest(corpus=corpus).stderr
    assert contents(embstore.open()) == others(truth)

    assert "Check the name" in ingest("--readmit", "bart", status=1).stderr
    ingest("--readmit", "bartholomew")
    ingest()
    assert contents(embstore.open()) == truth


@pytest.mark.parametrize("keys", ["audio,speaker", "CORAAL.File,CORAAL.Spkr"])
def test_a_speaker_whom_a_sheet_named_is_removed_from_the_sheet_too(cli, keys):
    for seed in range(2):
        write_audio(Path(f"corpus/take{seed}.wav"), noise(0.5, seed))
    Path("sheet.csv").write_text(f"{keys},job\ntake0,annika,baker\ntake1,cordelia,tanner\n")
    cli("ingest", "corpus", "--model", "mfcc", "--metadata", "sheet.csv")
    cli("remove", "--speaker", "annika")
    for options in ([], ["--metadata", "sheet.csv"]):
        assert not re.search(rb"annika|baker|take0", every_byte(Path("store")))
        cli("ingest", "corpus", "--model", "mfcc", *options)
        assert embstore.open().utterances.select("speaker", "job").rows() == [
            ("cordelia", "tanner")
        ]
    assert not re.search(rb"annika|baker|take0", every_byte(Path("store")))


def test_every_speaker_can_be_removed(cli, ingest, root):
    cli("remove", *(f"--speaker={name}" for name in SPEAKERS))
    assert list(root.rglob("c.*.0.0")) == []
    assert "0 utterances" in cli("info").stdout
    assert "speakers who withdrew" in ingest(status=1).stderr


def test_a_damaged_list_of_withdrawals_is_never_dropped(cli, ingest, root):
    cli("remove", "--speaker", "annika")
    flip_a_bit(a_file(root, "withdrawn"))
    assert "Restore it from a copy" in cli("verify", "--repair", status=1).stderr
    assert "withdrawn" in ingest(status=1).stderr


def test_a_model_goes_with_its_variants(cli, root, truth):
    before = embstore.open()
    assert "Removed mfcc, mfcc:clips" in cli("remove", "--model", "mfcc").stdout
    assert b"mfcc" not in every_byte(root)
    assert contents(embstore.open()).items() == {(k, v) for k, v in truth.items() if "logmel" in k}
    with pytest.raises(StoreError, match="open it again"):
        before.hidden("mfcc", "annika_0").compute()


def test_a_mistyped_name_removes_nothing(cli, root):
    before = files(root)
    wrong_speaker = cli("remove", "--model", "mfcc", "--speaker", "anika", status=1)
    assert "It has annika, bartholomew" in wrong_speaker.stderr
    wrong_model = cli("remove", "--model", "mfc", "--speaker", "annika", status=1)
    assert "It has mfcc, logmel" in wrong_model.stderr
    cli("remove", status=2)
    assert files(root) == before


def test_superseded_features_are_reclaimed(cli, ingest, root, original):
    corpus = shutil.copytree(original / "corpus", Path("corpus"))
    old = embstore.open().hidden("logmel", "annika_0").values[0, 0].astype("<f2").tobytes()
    write_audio(corpus / "annika/annika_0.wav", noise(0.7, seed=99))
    ingest(corpus=corpus)
    before = contents(embstore.open())
    assert old in every_byte(root)
    cli("remove", "--superseded")
    assert old not in every_byte(root)
    assert contents(embstore.open()) == before
    assert len(list(root.glob("tables/*"))) == len(set(embstore.open().manifest.files))


def test_a_moved_store_reads_the_same_and_readers_write_nothing(cli, ingest, root, truth):
    moved = root.rename(root.with_name("moved é"))

    def times():
        return {path: path.stat().st_ctime_ns for path in [moved, *moved.rglob("*")]}

    before = times()
    assert contents(embstore.open(moved)) == truth
    cli("info", "--store", moved)
    cli("verify", "--store", moved)
    assert times() == before
    assert "Nothing to encode" in ingest("--store", moved).stderr


def test_a_store_holds_no_absolute_path(cli, tiny_model, tmp_path):
    paths = [write_audio(tmp_path / f"audio/{seed}.wav", noise(0.5, seed)) for seed in range(3)]
    paths[1].write_bytes(b"junk")
    paths[2].unlink()
    Path("rows.csv").write_text("audio,speaker\n" + "".join(f"{path},ann\n" for path in paths))
    Path("sheet.csv").write_text(f"audio,age\n{paths[0]},30\n")
    cli("ingest", "rows.csv", "--model", tiny_model(), "--metadata", "sheet.csv", status=1)
    assert embstore.open().failures.height == 2
    assert bytes(tmp_path.parent) not in every_byte(Path("store"))


@pytest.mark.parametrize("umask", [0o002, 0o077])
def test_files_follow_the_umask(cli, original, umask):
    earlier = os.umask(umask)
    try:
        cli("ingest", original / "corpus", "--model", "mfcc")
        cli("remove", "--speaker", "annika")
    finally:
        os.umask(earlier)
    for path in [Path("store"), *Path("store").rglob("*")]:
        assert stat.S_IMODE(path.stat().st_mode) == (0o777 if path.is_dir() else 0o666) & ~umask


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json"])
def test_no_command_writes_into_a_foreign_folder(cli, ingest, name):
    Path("store").mkdir()
    Path("store", name).write_text('{"name": "a web app"}')
    ingest(status=1)
    cli("verify", "--repair", status=1)
    cli("remove", "--superseded", status=1)
    assert list(Path("store").iterdir()) == [Path("store", name)]


def test_a_writer_takes_no_url(cli, ingest):
    url = ["--store", "http://127.0.0.1:1/store"]
    assert "not a URL" in ingest(*url, status=1).stderr
    assert "not a URL" in cli("remove", "--superseded", *url, status=1).stderr
    assert "not a URL" in cli("verify", "--repair", *url, status=1).stderr
    assert list(Path().iterdir()) == []


def test_the_pages_commands_run(cli, tiny_model):
    corpus = write_speakers(Path("corpus"), takes=1)
    (corpus / "annika").rename(corpus / "103")
    shutil.copytree(tiny_model(), "openai/whisper-small")
    cli("ingest", corpus, "--model", "openai/whisper-small")
    documented = commands("maintenance.md")
    assert len(documented) > 5
    for command in documented:
        cli(*command)
