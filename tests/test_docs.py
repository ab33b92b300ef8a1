"""The docs' examples run, and their options exist."""

import re
import shutil
from pathlib import Path

import click
import numpy as np
import pytest

import embstore
from embstore.cli import main
from embstore.ingest.demo.synthesis import synthesise_corpus
from tests.support.docs import DOCS, commands, example, examples

PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]


def run_examples(page):
    names = {}
    for code in examples(page, "python"):
        exec(code, names)
    return names


@pytest.fixture(scope="module")
def demo_folder(tmp_path_factory, cli, tiny_model):
    demo = tmp_path_factory.mktemp("docs") / "demo"
    synthesise_corpus(demo / "corpus", speakers=8, sentences=4)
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
    states = run_examples("format.md")["states"]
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse(page):
    for name, *arguments in commands(page):
        command = main.get_command(None, name)
        command.make_parser(click.Context(command)).parse_args(arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^#)]*)#?(.*?)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.is_file()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_recipe_of_measures_runs(cli, demo_folder):
    Path("similarity.toml").write_text(example("measures.md", "toml"))
    cli("study", "similarity.toml", "--store", demo_folder / "store", "--out", "out")
    assert Path("out/similarity.png").exists() and Path("out/measure_discriminability.csv").exists()


def test_gating_on_cut_off_audio_runs(cli, demo_folder, tiny_model):
    shutil.copytree(tiny_model(), "facebook/wav2vec2-base")
    Path("CORPUS").symlink_to(demo_folder / "corpus")
    ingest, probe = commands("models.md")
    cli(*ingest)
    assert "wav2vec2-base:cutoff" in cli(*probe, "--classifier", "logistic").stdout
