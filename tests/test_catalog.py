"""A store knows its corpora: which they are, how they were read, and who speaks in them."""

import json
import shutil
from pathlib import Path
from zlib import crc32

import numpy as np
import polars as pl
import pytest

import embstore
from embstore.ingest.planning.plan import plan_ingest
from embstore.probes.design.experiments import design_study
from embstore.probes.recipes.one_probe import probe_recipe
from embstore.schemas.tables import SOURCES
from embstore.store.write.writer import open_writer
from tests.support.corpora import align, noise, write_aligned, write_audio
from tests.support.stores import contents, every_byte

STORE = Path("store")


@pytest.fixture
def ingest(cli):
    def run(corpus, *options, model="mfcc", status=0):
        return cli("ingest", corpus, "--model", model, *options, status=status).stderr

    return run


def record(root, *names, seconds=0.5):
    """Each path has a sound of its own."""
    for name in names:
        path = Path(root, f"{name}.wav")
        write_audio(path, noise(seconds, crc32(bytes(path))))


def sheet(name, *lines):
    Path(name).write_text("\n".join(lines))
    return name


def column(name="speaker"):
    return dict(embstore.open().utterances.select("utterance", name).rows())


def as_format_1():
    with open_writer(STORE) as writer:
        writer.put_tables({"sources": writer.store.table("sources").select(SOURCES.names())})
        writer.drop_tables(["excerpts"])
        writer.manifest = writer.manifest.replace(corpora=(), speaker_origins={})
        writer.commit()


def test_a_corpus_under_pseudonyms_is_the_same_corpus(ingest):
    record("corpus", "ann/a", "ann/b", "bob/c")
    ingest("corpus")
    for old, new in {"ann/a": "p1/x", "bob/c": "p2/z"}.items():
        Path("anon", new).parent.mkdir(parents=True)
        shutil.copy(f"corpus/{old}.wav", f"anon/{new}.wav")
    shutil.rmtree("corpus")
    assert "Nothing to encode" in ingest("anon")
    assert column() == {"x": "p1", "b": "p1", "z": "p2"}
    ingest("anon", "--prune")
    assert column() == {"x": "p1", "z": "p2"}


def test_copies_under_different_speakers_fail_by_name(ingest):
    record("corpus", "ann/a", "ann/b", "bob/c")
    shutil.copy("corpus/ann/a.wav", "corpus/bob/x.wav")
    said = ingest("corpus", status=1)
    assert "ann/a.wav" in said and "bob/x.wav" in said
    assert column() == {"b": "ann", "c": "bob"}
    record("second", "eve/e", "eve/f")
    shutil.copy("corpus/ann/b.wav", "second/eve/y.wav")
    assert "eve/y.wav" in ingest("second", status=1)
    assert sorted(column()) == ["b", "c", "e", "f"]


def test_of_two_identical_files_both_can_be_read_and_one_is_encoded(ingest):
    record("corpus", "ann/a")
    shutil.copy("corpus/ann/a.wav", "corpus/ann/b.wav")
    ingest("corpus", "--where", "utterance = 'a'")
    ingest("corpus", "--model", "logmel")
    store = embstore.open()
    for model in store.models:
        np.testing.assert_array_equal(store.hidden(model, "a"), store.hidden(model, "b"))
        assert store.index(store.sets(model)[0])["offset"].n_unique() == 1


def test_folders_that_can_be_read_in_two_ways_stop_the_ingest(cli, ingest):
    record(
        "corpus", *(f"{who}/session{n}/{who}{n}" for who in ("ann", "bob", "cy") for n in (1, 2))
    )
    said = ingest("corpus", status=1)
    assert "--speaker '^([^/]+)/' gives 3 speakers" in said
    assert "--speaker '^[^/]+/([^/]+)/' gives 2 speakers" in said
    assert not STORE.exists()
    ingest("corpus", "--speaker", "^([^/]+)/")
    ingest("corpus")
    assert set(column().values()) == {"ann", "bob", "cy"}
    assert "a --speaker pattern for 3 speakers" in cli("info").stdout
    assert "2 ways" in ingest("corpus", "--forget", "speaker", status=1)
    assert "and not speakr" in ingest("corpus", "--forget", "speakr", status=1)


@pytest.mark.parametrize(
    ("paths", "speakers"),
    [
        ("ann/wav/a bob/wav/b", "ann bob"),
        ("ann/read/a bob/read/b", "ann bob"),
        ("all/ann/a all/bob/b", "ann bob"),
        ("ann/session1/a ann/session2/b", "ann ann"),
        ("1/7/1-7-0 1/8/1-8-0 2/9/2-9-0", "1 1 2"),
        ("DR1/FAKS0/a DR1/MDAB0/b DR2/FCMR0/c", "FAKS0 MDAB0 FCMR0"),
    ],
)
def test_folders_with_one_reading_give_the_speakers(cli, ingest, paths, speakers):
    record("corpus", *paths.split())
    ingest("corpus")
    assert list(column().values()) == speakers.split()
    origins = json.loads(cli("info", "--json").stdout)["speaker_origins"]
    assert origins == {"folders": len(set(speakers.split()))}


def test_a_pattern_that_would_never_end_is_refused(ingest):
    record("corpus", "a" * 60)
    assert "--speaker" in ingest("corpus", "--speaker", "(a+)+_", status=1)


def test_a_folder_is_a_part_of_its_corpus(ingest):
    record("corpus", "ann/a", "bob/a", "bob/b")
    ingest("corpus", "--metadata", sheet("v1.csv", "speaker,label", "ann,old", "bob,old"))
    ingest("corpus/ann")
    ingest("corpus", "--metadata", sheet("v2.csv", "speaker,label", "ann,new", "bob,new"))
    Path("corpus/bob/b.wav").unlink()
    record("corpus", "cy/c")
    ingest("corpus/ann", "--prune")
    assert column("label") == {"ann/a": "new", "bob/a": "new", "b": "new"}
    ingest("corpus/ann", "--metadata", sheet("v3.csv", "speaker,label", "ann,hers"))
    ingest("corpus/bob", "--prune")
    assert column("label") == {"ann/a": "hers", "bob/a": "new"}
    assert "is a part of" in ingest("corpus/ann", "--speaker", "(a)", status=1)


def test_a_corpus_takes_in_the_folders_that_were_ingested_alone(ingest):
    record("corpus", "ann/a", "bob/b")
    for name in ("ann", "bob"):
        ingest(f"corpus/{name}", "--metadata", sheet("m.csv", "speaker,town", f"{name},{name}ton"))
    assert "Nothing to encode" in ingest("corpus")
    assert column("town") == {"a": "annton", "b": "bobton"}
    assert len(embstore.open().manifest.corpora) == 1


def test_a_remembered_pattern_is_not_misread_in_the_folder_above(ingest):
    record("all/north", "ann/a", "bob/b")
    ingest("all/north", "--speaker", "^([^/]+)/")
    assert "finds north where it found" in ingest("all", status=1)
    ingest("all", "--speaker", "/([^/]+)/")
    assert column() == {"a": "ann", "b": "bob"}


def test_prune_spares_what_is_only_out_of_reach(ingest):
    record("corpus", "ann/a", "ann/gone")
    record("drive", "bob/b")
    write_aligned(Path("corpus/ann/c.wav"), 0.5, align(["test:T EH1 S T"]))
    Path("corpus/bob").symlink_to("../drive/bob")
    ingest("corpus")
    Path("drive").rename("unmounted")
    Path("corpus/ann/gone.wav").unlink()
    grid = Path("corpus/ann/c.TextGrid")
    grid.write_bytes(grid.read_bytes()[:200])
    ingest("corpus", "--prune", status=1)
    assert sorted(name for _, name in contents(embstore.open())) == ["a", "b", "c"]


def code(name, *starts):
    lines = (f"talk,{start},{start + 0.08}" for start in starts)
    return sheet(name, "recording,start,end", *lines)


def test_a_tokens_vector_does_not_depend_on_other_sheets(ingest, tiny_model):
    def pooled(name, store):
        return embstore.open(store).pool("group-norm", pl.read_csv(name), "token").values

    record("audio", "ann/talk", seconds=35)
    for name in (code("one.csv", 10, 34.9), code("two.csv", 0.3, 11.95, 13)):
        for store in ("store", f"only-{name}"):
            ingest("audio", "--tokens", name, "--layers=1", "--store", store, model=tiny_model())
    for name in ("one.csv", "two.csv"):
        np.testing.assert_allclose(pooled(name, "store"), pooled(name, f"only-{name}"), atol=2e-3)


def test_a_forgotten_option_costs_no_features(ingest):
    record("audio", "ann/talk", seconds=35)
    tiers = {"Cy - words": [(0.1, 0.4, "a")], "Bob - words": [(0.5, 0.9, "b")]}
    path = write_aligned(Path("audio/pair.wav"), 1, tiers)
    write_audio(path, np.stack([noise(1, 1), noise(1, 2)], axis=1))
    ingest("audio", "--tokens", code("one.csv", 10), "--channel-per-speaker")
    ingest("audio")
    before = contents(embstore.open())
    ingest(shutil.move("audio", "moved"), model="logmel")
    assert len(before) == 3 and before.items() < contents(embstore.open()).items()
    ingest("moved", "--forget", "tokens")
    assert "talk" in column()


def test_audio_elsewhere_is_remembered_without_its_absolute_path(ingest, tmp_path):
    write_aligned(Path("study/wav/ann/a.wav"), 0.5, align(["test:T EH1 S T"]))
    Path("study/grids/ann").mkdir(parents=True)
    Path("study/wav/ann/a.TextGrid").rename("study/grids/ann/a.TextGrid")
    ingest("study/grids", "--audio", tmp_path / "study/wav")
    assert "Nothing to encode" in ingest(shutil.move("study", "moved") + "/grids")
    assert tmp_path.name.encode() not in every_byte(STORE)


def test_namesakes_in_two_corpora_are_two_people_unless_the_user_says_so(cli, ingest):
    record("north", "01/a", "02/b")
    record("south", "01/c", "03/d")
    ingest("north")
    assert "--same-speakers" in ingest("south")
    assert column() == {"a": "north/01", "b": "02", "c": "south/01", "d": "03"}
    ingest("south", "--same-speakers")
    ingest("south")
    assert column()["a"] == column()["c"] == "01"
    ingest("south", "--forget", "same-speakers")
    refusal = cli("remove", "--speaker", "01", status=1).stderr
    assert "--speaker north/01" in refusal and "--speaker south/01" in refusal
    cli("remove", "--speaker", "north/01")
    ingest("north"), ingest("south")
    assert column() == {"b": "02", "c": "01", "d": "03"}
    ingest("north", "--readmit", "north/01")
    assert column()["a"] == "north/01"


def test_namesakes_never_fall_on_both_sides_of_a_fold(ingest):
    for corpus in ("north", "south"):
        record(corpus, *(f"0{n}/{corpus}{n}{take}" for n in range(4) for take in "ab"), seconds=0.1)
        ingest(corpus)
    keys = {"tokens": "utterances", "label": "y", "columns": {"y": "utterance LIKE '%a'"}}
    for seed in range(3):
        [design], _ = design_study(
            embstore.open(STORE), probe_recipe("ccr-detection", seed, **keys)
        )
        speakers = design.tokens["speaker"]
        tested = sorted(sorted(set(speakers.filter(split.test))) for split in design.splits)
        assert tested == [[f"north/0{n}", f"south/0{n}"] for n in range(4)]
        assert len(set(design.units)) == 4
    planned = []  # What `ingest --for` draws its sample from.
    plan_ingest(Path("south"), Path(STORE), needs=lambda tables: planned.append(tables) or ())
    [ahead], _ = design_study(planned[0], probe_recipe("ccr-detection", seed, **keys))
    assert ahead.units.tolist() == design.units.tolist()


def test_only_current_rows_of_the_current_sheet_are_on_the_disk(ingest):
    record("corpus", "a", "b")
    lines = ["recording,speaker,street", "a,Annika,Elmway", "b,Cordelia,Oakway", "z,Zelda,Ashway"]
    ingest("corpus", "--metadata", sheet("real.csv", *lines))
    assert b"Elmway" in every_byte(STORE) and b"Zelda" not in every_byte(STORE)
    Path("corpus/b.wav").unlink()
    assert "--prune" in ingest(
        "corpus", "--metadata", sheet("x.csv", "recording,speaker", "a,P1"), status=1
    )
    ingest("corpus", "--metadata", sheet("anon.csv", "recording,speaker", "a,P1", "b,P2"))
    assert column() == {"a": "P1", "b": "P2"}
    assert not any(each in every_byte(STORE) for each in (b"Annika", b"Cordelia", b"Oakway"))


@pytest.mark.parametrize("history", ["unreadable", "renamed", "pruned"])
def test_nothing_of_a_removed_speaker_stays_whatever_came_before(cli, ingest, history):
    record("corpus", "annika/a", "annika/b", "bob/c")
    lines, name = ["recording,note", "a,secret-a", "b,secret-b", "c,public"], "annika"
    if history == "unreadable":
        Path("corpus/annika/b.wav").write_bytes(b"junk")
    if history == "renamed":
        lines, name = ["speaker,note", "annika,secret", "bob,public"], "incognito"
    ingest("corpus", "--metadata", sheet("m.csv", *lines), status=int(history == "unreadable"))
    frame = embstore.open().hidden("mfcc", "a").values[0, 0].astype("<f2").tobytes()
    if history != "unreadable":
        Path("corpus/annika").rename("corpus/incognito" if history == "renamed" else "aside")
        ingest("corpus", "--prune")
    cli("remove", "--speaker", name)
    assert not any(trace in every_byte(STORE) for trace in (b"annika", b"secret", frame))
    assert column("note") == {"c": "public"}


def test_a_removed_speaker_stays_out_under_another_name_and_other_bounds(cli, ingest):
    record("audio", "alone", "talk", seconds=4)
    header = "utterance,audio,speaker,start,end"
    rows = ["a,audio/alone.wav,ann,0,1", "b,audio/talk.wav,ann,0,2", "c,audio/talk.wav,bob,1,3"]
    ingest(sheet("t.csv", header, *rows))
    cli("remove", "--speaker", "ann")
    rows = ["x,audio/alone.wav,p1,2,3", "y,audio/talk.wav,p2,0.1,1.9", "c,audio/talk.wav,bob,1,2.5"]
    assert "Left out 2" in ingest(sheet("t.csv", header, *rows))
    assert column() == {"c": "bob"}


def test_an_option_that_names_a_removed_speaker_must_be_given_again(cli, ingest):
    write_aligned(Path("c/talk.wav"), 1, {"Annika": [(0.1, 0.4, "a")], "Bob": [(0.5, 0.9, "b")]})
    options = ["--speaker-tier", "Annika", "--speaker-tier", "Bob"]
    ingest("c", *options)
    cli("remove", "--speaker", "Annika")
    assert "--forget speaker-tier" in ingest("c", status=1)
    ingest("c", *options)
    assert b"Annika" not in every_byte(STORE)


def test_a_store_of_format_1_keeps_its_names_and_features_and_asks_for_its_options(ingest):
    record("corpus", "ann_1", "bob_1")
    ingest("corpus", "--speaker", "([a-z]+)_")
    record("audio", "eve/talk", seconds=35)
    ingest(sheet("t.csv", "utterance,audio,start,end", "talk_0008000,audio/eve/talk.wav,8,12.08"))
    as_format_1()
    before = contents(embstore.open())
    assert "--forget speaker" in ingest("corpus", status=1)
    ingest("corpus", "--speaker", "([a-z]+)_")
    ingest("corpus")
    ingest("audio")
    assert "Nothing to encode" in ingest("audio", "--tokens", code("one.csv", 10))
    assert column() == {"ann_1": "ann", "bob_1": "bob", "talk_0008000": "eve"}
    assert contents(embstore.open()) == before
