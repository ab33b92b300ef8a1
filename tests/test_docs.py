"""The docs' examples run, and their options exist."""

import re
from pathlib import Path

import click
import numpy as np
import pytest

import embstore
from embstore.cli import main
from embstore.ingest.synthetic.corpus import synthesise_corpus

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def run_examples(page):
    names = {}
    for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
        exec(code, names)
    return names


@pytest.fixture(scope="module")
def demo_folder(tmp_path_factory, cli, tiny_model):
    demo = tmp_path_factory.mktemp("docs") / "demo"
    synthesise_corpus(demo / "corpus", speakers=2, sentences=2)
    model = f"wav2vec2-base-960h={tiny_model()}"
    cli("ingest", demo / "corpus", "--store", demo / "store", "--model", model)
    return demo


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text()], ids=lambda page: page.name
)
def test_python_examples_run(page, demo_folder):
    Path("demo").symlink_to(demo_folder)
    assert run_examples(page)


def test_the_plain_reader_gives_what_embstore_gives(demo_folder):
    Path("demo").symlink_to(demo_folder)
    states = run_examples(ROOT / "docs/format.md")["states"]
    hidden = embstore.open("demo/store").hidden("wav2vec2-base-960h", "voice01_1")
    np.testing.assert_array_equal(states, hidden.transpose("time", "layer", "feature"))


@pytest.mark.parametrize("name", main.list_commands(None))
def test_every_command_and_option_is_documented(name):
    text = "".join(page.read_text() for page in PAGES)
    options = [
        each.opts[0]
        for each in main.get_command(None, name).params
        if isinstance(each, click.Option)
    ]
    assert [each for each in (f"embstore {name}", *options) if each not in text] == []
