"""What analysts install: the reader without torch, and probing on a system without POSIX."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from embstore import StoreError
from embstore.store.backends.files import Files
from embstore.store.write.lock import write_lock
from tests.support.docs import DOCS, example
from tests.support.shared_store import MODEL, write_shared_store

PROJECT = tomllib.loads((DOCS.parent / "pyproject.toml").read_text())

LIKE_WINDOWS = r"""
import os, signal, stat, sys, warnings
os.supports_dir_fd.clear()
import psutil  # Its build for Linux does need what is taken away.
sys.modules.update(dict.fromkeys(["fcntl", "resource", "pwd", "grp", "termios"]))
for name in '''pread preadv pwrite fork forkpty O_DIRECTORY O_NOFOLLOW O_NONBLOCK sched_getaffinity
        getuid geteuid killpg setsid statvfs fdatasync posix_fadvise symlink'''.split():
    delattr(os, name)
os.process_cpu_count = os.cpu_count
for name in "SIGALRM SIGHUP alarm setitimer pthread_kill".split():
    delattr(signal, name)

def fsync(descriptor):
    assert not stat.S_ISDIR(os.fstat(descriptor).st_mode)
    os.write(descriptor, b"")  # It must be open for writing.
os.fsync = fsync

def check_name(event, details):
    if event in ("open", "os.mkdir", "os.rename"):
        name = str(details[event == "os.rename"])
        assert not (set(name) & set('<>:"|?*') and name.startswith((os.getcwd(), "out"))), name
sys.addaudithook(check_name)
warnings.filterwarnings("error", category=EncodingWarning, module="embstore")

sys.stdout.reconfigure(encoding="cp1252")

def run(*lines):
    from embstore.cli import main
    for line in lines:
        main(line.split(), standalone_mode=False)
"""
READER = """
sys.modules.update(dict.fromkeys(["torch", "transformers", "sklearn", "soundfile", "matplotlib"]))
import embstore.store.backends.remote, embstore.service.server
run("--help", "info", "verify", "tokens ccr --where LPAD(word,5)<>'' --out \\u0283.csv",
    *(f"export --tokens ccr --window C1:50% --out out.{end}" for end in ("parquet", "csv", "npz")))
store, words = embstore.open("store"), embstore.find_tokens("store", "words")[:2]
assert store.distances(store.models[0], words, words, "word", metric="dtw").any()
names = [name for name in sys.modules if name[:9] == "embstore." and "embstore.cli" not in name]
with open("used", "w") as used:
    print(*(sys.modules[name].__file__ for name in names), file=used)
from embstore.cli import main
main(["probe", "--window", "CC"])
"""


def like_windows(program):
    write_shared_store(Path("store"))
    write_shared_store(Path("store"), f"{MODEL}:untrained")
    command = [sys.executable, "-X", "warn_default_encoding", "-W", "ignore", "-c", program]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_reader_group_is_what_reading_imports():
    result = like_windows(LIKE_WINDOWS + READER)
    assert "Error: This needs the package" in result.stderr, result.stderr
    imported = {"click", "rich"}  # The commands' own.
    for path in Path("used").read_text().split():
        for node in ast.walk(ast.parse(Path(path).read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [getattr(node, "module", None) or each.name for each in node.names]
                imported |= {name.partition(".")[0] for name in names}
    # xarray brings pandas. The last two serve only in a notebook, and for --scheduler.
    owners, given = packages_distributions(), {"embstore", "pandas", "IPython", "distributed"}
    needed = {owners[name][0] for name in imported - sys.stdlib_module_names - given}
    group = PROJECT["dependency-groups"]["reader"]
    assert {re.match(r"[\w-]+", each)[0] for each in group} == {
        name.lower().replace("_", "-") for name in needed
    }
    assert set(group) <= set(PROJECT["project"]["dependencies"])
    assert "--group reader" in example("sharing.md", "sh", "--no-deps")


def test_probing_needs_no_posix():
    # Their builds for Linux do need it.
    libraries = "import os; os.supports_dir_fd.clear(); import torch, sklearn.linear_model\n"
    options = f"--window C1:50% --window C1>CC --model {MODEL}:untrained --layers 1 --out out"
    result = like_windows(f"{libraries}{LIKE_WINDOWS}run('probe --classifier logistic {options}')")
    assert result.returncode == 0, result.stderr
    assert Path("out/scores.csv").exists()


def test_writing_says_what_it_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "fcntl", None)
    with pytest.raises(StoreError, match="needs Linux or macOS"), write_lock(Path("store")):
        pass
    assert not Path("store").exists()


@pytest.mark.parametrize("path", [r"tables\..\..\a", r"C:\a", "C:a", r"\\host\share\a", r"\a"])
def test_a_manifest_names_no_file_outside_on_windows_either(path):
    with pytest.raises(StoreError, match="outside the store"):
        Files(Path("store")).read(path)
