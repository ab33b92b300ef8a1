"""A command replaces only what the same command wrote."""

import errno
import json
import shutil
from pathlib import Path

import pytest

from embstore.ingest.demo.synthesis import synthesise_corpus
from embstore.probes.output.folder import results_folders
from embstore.probes.recipes.one_probe import probe_recipe
from embstore.schemas.errors import InputError, StoreError
from embstore.store.outputs import DRAFT, RECEIPTS, output_folder
from embstore.store.write.lock import write_lock
from tests.support.shared_store import write_shared_store

EXPORT = "export", "--tokens", "ccr", "--window", "CC", "--layers", "1", "--out"
PROBE = "probe", "--window", "CC", "--layers", "1", "--classifier", "logistic", "--out"


def files(folder="."):
    return {str(each): each.read_bytes() for each in Path(folder).rglob("*") if each.is_file()}


@pytest.fixture
def refused(cli):
    def run(*arguments):
        before = files()
        message = cli(*arguments, status=1).stderr
        assert files() == before
        return message

    return run


@pytest.fixture
def store():
    return write_shared_store(Path("store"))


def write(folder, command="probe", **texts):
    with output_folder(Path(folder), command) as draft:
        for name, text in texts.items():
            (draft / name).write_text(text)


def test_export_replaces_only_its_own_unchanged_file(cli, refused, store):
    cli("tokens", "ccr", "--out", "checked.csv")
    assert "checked.csv" in refused(*EXPORT, "checked.csv")
    cli(*EXPORT, "out.csv")
    first = Path("out.csv").read_text()
    cli(*EXPORT, "out.csv", "--statistic", "max")
    assert Path("out.csv").read_text() != first
    Path("out.csv").write_text(first.replace("true", "false", 1))
    assert "out.csv" in refused(*EXPORT, "out.csv")


def test_nothing_is_written_inside_a_store(refused, store):
    Path("link").symlink_to("store/tables")
    table = next(Path("store/tables").glob("*.parquet"))
    for arguments in (
        (*EXPORT, table),
        (*EXPORT, "link/new/out.csv"),
        (*PROBE, "store"),
        ("tokens", "ccr", "--out", "store/sheet.csv"),
        ("demo", "--out", "store/demo"),
    ):
        assert "inside the store" in refused(*arguments)


def test_probe_replaces_neither_a_foreign_file_nor_its_input(cli, refused, store):
    Path("mine").mkdir()
    Path("mine/scores.csv").write_text("mine")
    assert "mine/scores.csv" in refused(*PROBE, "mine")
    cli(*PROBE, "out")
    again = "--tokens", "out/tokens.parquet", "--label", "reduced"
    assert "that this reads" in refused(*PROBE, "out", *again)


def test_a_folder_loses_only_the_commands_earlier_files():
    write("out", a="1", b="1")
    Path("out/notes").write_text("mine")
    write("out", a="2", c="2")
    after = files("out")
    assert {name for name in after if RECEIPTS not in name} == {"out/a", "out/c", "out/notes"}
    for command, texts in (("study", {"a": "3"}), ("probe", {"a": "3", "notes": "3"})):
        with pytest.raises(InputError, match="replaces only its own"):
            write("out", command, **texts)
    with pytest.raises(TypeError):
        write("out", a="3", b=None)
    assert files("out") == after and after["out/a"] == b"2"


def test_a_read_only_folder_is_named(monkeypatch):
    def refuse(path, mode):
        raise OSError(errno.EROFS if DRAFT in str(path) else errno.EEXIST, "Refused", path)

    Path("out").mkdir()
    monkeypatch.setattr("os.mkdir", refuse)
    with pytest.raises(OSError) as raised:
        write("out", a="1")
    assert raised.value.filename == str(Path("out").absolute())


def test_receipts_cannot_name_a_file_outside_their_folder():
    write("out", a="1")
    shutil.copy("out/a", "precious")
    command, _, digest = json.loads(Path("out", RECEIPTS).read_text())
    with Path("out", RECEIPTS).open("a") as receipts:
        receipts.write("damaged\n" + json.dumps([command, "../precious", digest]) + "\n")
    write("out", a="2")
    assert Path("precious").exists()


def test_runs_that_start_together_get_a_folder_each():
    recipe = probe_recipe("ccr-detection", 0)
    with (
        results_folders(None, "probe", recipe) as (first, *_),
        results_folders(None, "probe", recipe) as (second, *_),
    ):
        assert first != second


def test_the_demo_takes_only_its_own_corpus_and_store(cli, refused, store):
    assert "store is not as the demo made it" in refused("demo", "--out", ".", "--model", "mfcc")
    synthesise_corpus(Path("demo/corpus"), speakers=1, sentences=1)
    shutil.copy("demo/corpus/voice01/voice01_1.wav", "demo/corpus/mine.wav")
    assert "corpus is not as the demo made it" in refused("demo", "--model", "mfcc")


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_without_flock_no_store_is_written(number, monkeypatch):
    def flock(*_):
        raise OSError(number, "Not here")

    monkeypatch.setattr("fcntl.flock", flock)
    with pytest.raises(StoreError, match="without flock"), write_lock(Path("store")):
        pass
