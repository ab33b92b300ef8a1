"""The docs' examples run, and their options exist."""

import ast
import inspect
import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from queue import Queue

import click
import numpy as np
import polars as pl
import pytest
import soundfile

import embstore
from embstore.cli import main
from embstore.ingest.demo.synthesis import synthesise_corpus
from embstore.schemas.layers import parse_layers
from embstore.schemas.window import parse_pair
from embstore.service.explore import launch
from embstore.store.read.reader import Store
from tests.support.docs import DOCS, commands, example, examples
from tests.support.explored import admitted
from tests.support.servers import running, serving

README = DOCS.parent / "README.md"
PAGES = [README, *sorted(DOCS.glob("*.md"))]
# The README's shell examples, each by words that it alone has. Every one has a test below.
FIRST_SCREEN, SHARING, STUDIES = "make demo", "embstore serve", "embstore study"
JOBS = ["ingest CORPUS", "embstore probe", "embstore code", "--class kept", "embstore distance"]
VALUES = {"--window": parse_pair, "--time": parse_pair, "--layers": parse_layers}


def run_examples(page):
    names = {}
    for code in examples(page, "python"):
        exec(code, names)
    return names


def with_one_layer(command):
    return [*command, "--layers", "2"] if command[0] == "ingest" else command


@pytest.fixture(scope="module")
def demo_folder(tmp_path_factory, cli, tiny_model):
    demo = tmp_path_factory.mktemp("docs") / "demo"
    synthesise_corpus(demo / "corpus", speakers=8, sentences=4)
    model = f"wav2vec2-base-960h={tiny_model()}"
    cli("ingest", demo / "corpus", "--store", demo / "store", "--model", model)
    return demo


@pytest.fixture
def download(tiny_model):
    """Put a tiny model where the docs' hub id leads, as a folder."""
    return lambda name, kind="group-norm": shutil.copytree(tiny_model(kind), name)


@pytest.fixture
def browser(monkeypatch):
    """`explore` serves until a stand-in for a browser has had its first map and token."""
    opened = Queue()

    def visit(app, host, port, announce):
        with running(app) as url:
            announce(url)
            client, key = admitted(opened.get(timeout=60))

            def ask(name, **arguments):
                query = key | {"with": json.dumps(arguments)}
                return (
                    client.get(f"/api/{name}", params=query, timeout=60).raise_for_status().json()
                )

            view = ask("overview")["start"]
            assert ask("marks", view=view)["shown"]
            assert "spectrogram" in ask("token", token=ask("token_at", row=0)["token"], plane=view)

    def follow(uri):
        opened.put(re.search('url=(.*)"', Path(uri.removeprefix("file://")).read_text())[1])

    monkeypatch.setattr(launch, "run_app", visit)
    monkeypatch.setattr(launch.webbrowser, "open", follow)
    monkeypatch.setattr(launch, "_BROWSER_START_SECONDS", 0)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "```python" in page.read_text() and page.name != "tutorial.md"],
    ids=lambda page: page.name,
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
        values, _, _ = command.make_parser(click.Context(command)).parse_args(arguments)
        for option in command.params:
            given = values.get(option.name)
            for value in given if isinstance(given, list) else [given]:
                if isinstance(value, str) and not isinstance(option.type, click.Path):
                    VALUES.get(option.opts[0], option.type)(value)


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


def test_gating_on_cut_off_audio_runs(cli, demo_folder, download):
    download("facebook/wav2vec2-base")
    Path("CORPUS").symlink_to(demo_folder / "corpus")
    ingest, probe = commands("models.md")
    cli(*ingest)
    assert "wav2vec2-base:cutoff" in cli(*probe, "--classifier", "logistic").stdout


def test_the_tutorial_runs_and_prints_the_rows_that_it_explains(
    cli, demo_folder, download, browser
):
    download("facebook/wav2vec2-base-960h")
    Path("recordings").symlink_to(demo_folder / "corpus")
    printed = "".join(cli(*with_one_layer(each)).output for each in commands("tutorial.md"))
    page = (DOCS / "tutorial.md").read_text()
    for words in (
        "Tiers taken",
        "stored already",
        "beside all baselines",
        "beside the baselines: in a",
    ):
        assert words in printed and words in page
    names = run_examples("tutorial.md")
    assert set(names["vectors"]["phone"].values) == {"S", "Z"}


def test_no_shell_example_of_the_readme_lacks_a_test():
    tested = [example(README, "sh", words) for words in (FIRST_SCREEN, *JOBS, STUDIES, SHARING)]
    assert tested == examples(README, "sh")


def test_the_readmes_first_screen_runs(cli, demo_folder, download, browser):
    """bash and make run it, on an environment whose programs only note their arguments."""
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(README.with_name(name), name)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", ".venv"], check=True)
    for program in (Path(".venv/bin", name) for name in ("pip", "embstore", "pytest")):
        program.write_text(f'#!/bin/sh\necho {program.name} "$@" >> calls')
        program.chmod(0o755)
    script = example(README, "sh", FIRST_SCREEN)
    elsewhere = re.search("pip install .*", script)[0]
    subprocess.run(["bash", "-ec", f"export PYTHON=true\n{script}{elsewhere}"], check=True)

    install, demo, explore, test, pip = map(str.split, Path("calls").read_text().splitlines())
    assert [each[0] for each in (install, demo, test)] == ["pip", "embstore", "pytest"]
    extras = tomllib.loads(Path("pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert {*re.findall(r"\w+", install[-1] + pip[-1])} <= {*extras}
    shutil.copytree(demo_folder / "corpus", "demo/corpus")
    download("facebook/wav2vec2-base-960h")
    assert "C1:50%" in cli(*demo[1:]).stdout
    cli(*explore[1:])


def test_the_readmes_sharing_runs(cli, demo_folder):
    Path("demo").symlink_to(demo_folder)
    serve, export = commands(README, SHARING)
    with serving(serve[-1], *serve[1:-2]) as service:
        cli(*(each.replace("http://127.0.0.1:8000", service.url) for each in export))
    assert pl.read_parquet("vectors.parquet")["token"].n_unique() == 64


def test_the_readmes_jobs_run(cli, demo_folder, download, browser):
    download("facebook/wav2vec2-base")
    download("openai/whisper-small", "whisper")
    Path("CORPUS").symlink_to(demo_folder / "corpus")
    speakers = {"speaker": [f"voice0{n + 1}" for n in range(8)], "region": ["north", "south"] * 4}
    pl.DataFrame(speakers).write_csv("speakers.csv")
    for command in (each for words in JOBS for each in commands(README, words)):
        cli(*with_one_layer(command))
        if command[0] == "tokens":
            variant = pl.when("reduced").then(pl.lit("deleted")).otherwise(pl.lit("kept"))
            heard = embstore.find_tokens("store", "ccr").select("token", variant=variant)
            pl.read_csv("codes.csv").update(heard, on="token").write_csv("codes.csv")
    assert set(pl.read_csv("coding/rates.csv")["class"]) == {"kept", "deleted"}


def abridged(cli, study):
    """A recipe of the study's first experiment, made quick. Each study's own tests run the rest."""
    head, first, *_ = re.split(r"(?m)^\[\[", cli("study", study, "--show").stdout)
    for old, new in [
        ('"mlp"|"svm"', '"lda"'),
        (r"(?s)\[experiment.settings\].*", ""),
        (r"(?s)poolings = \[.*?\]", 'poolings = ["mean"]'),
        ("BETWEEN 1500 AND 2000", "> 0"),
        ('"frames"', '"mean"'),
    ]:
        first = re.sub(old, new, first)
    Path(f"{study}.toml").write_text(f"{head}[[{first}")
    return f"{study}.toml"


def test_the_readmes_studies_run(cli, demo_folder, download):
    recipes = {study: abridged(cli, study) for study in ("ccr", "vowels", "descriptors")}
    download("tiny")
    Path("TIMIT").symlink_to(demo_folder / "corpus")
    sounds = sorted(Path("TIMIT").glob("*/*.wav"))
    words = embstore.open(demo_folder / "store").words
    for sound in sounds:
        copy = Path("TRANSCRIBED", *sound.parts[1:])
        copy.parent.mkdir(parents=True, exist_ok=True)
        wave, rate = soundfile.read(sound)
        wave = np.pad(wave, rate // 5)  # The aligner expects a pause, and no digital silence.
        soundfile.write(copy, wave + np.random.default_rng(0).normal(0, 1e-3, len(wave)), rate)
        copy.with_suffix(".txt").write_text(" ".join(words.filter(utterance=sound.stem)["label"]))
    pl.DataFrame(
        {"audio": str(sound), "speaker": sound.parent.name, "fluency": number % 5}
        for number, sound in enumerate(sounds)
    ).write_csv("ratings.csv")
    for command in commands(README, STUDIES):
        model = [] if command[0] == "align" else ["--model", "tiny"]
        cli(*(recipes.get(each, each) for each in command), *model)
    reports = {path.parent.name for path in Path("results").glob("*/report.html")}
    assert reports == set(recipes)


def test_the_short_answers_run(cli, demo_folder, download, monkeypatch):
    """Probes and studies stop once they are planned. Their own tests fit them."""
    monkeypatch.setattr("embstore.api._probe_results.run_probes", lambda *plan: sys.exit(0))
    download("tiny")
    Path("CORPUS").symlink_to(demo_folder / "corpus")
    Path("speakers.csv").write_text(
        "speaker,age,region\n"
        + "".join(f"voice0{n + 1},{40 + n},{('north', 'south')[n % 2]}\n" for n in range(8))
    )
    ingest = "ingest CORPUS --model tiny --metadata speakers.csv"
    cli(*ingest.split())
    ours = {"6,9": "1,2", "9": "2", "REGEX": "(voice..)_", "NAME": "voice01"}
    skipped = ("embstore align", "embstore explore")  # The README and the tutorial run the same.
    for section in (DOCS / "how-do-i.md").read_text().split("\n## ")[1:]:
        is_ingest = section.startswith("Bring in")
        lead = (
            f"{ingest} --dry-run --store new"
            if is_ingest
            else "probe --tokens phones --label region"
        )
        for snippet in re.findall("`(.*?)`", section.replace("\\|", "|")):
            snippet = snippet.replace("--model NAME", "--model mfcc")
            words = [ours.get(each, each) for each in shlex.split(snippet)]
            if words[0].startswith("--") and words[1:]:
                cli(*lead.split(), *words)
            elif words[0] == "embstore" and words[2:] and not snippet.startswith(skipped):
                line, _, file = shlex.join(words[1:]).partition(" '>' ")
                printed = cli(*shlex.split(line), *(["--model=tiny"] if is_ingest else []))
                Path(file or "printed").write_text(printed.stdout)
            elif words[0] == "embstore":
                assert words[1] in main.list_commands(None)
            elif snippet.startswith("store."):
                store = embstore.open()
                names = {"store": store, "model": "tiny", "tokens": store.words, "window": "token"}
                assert len(list(eval(snippet.replace("9", "2"), names)))


def test_the_command_line_page_lists_every_command():
    listed = re.findall(r"(?m)^(?:## |\| \[`)embstore (\w+)", (DOCS / "cli.md").read_text())
    assert sorted(listed) == main.list_commands(None)


def test_the_reference_has_the_signature_of_every_function():
    documented = {}
    for block in examples("reference.md", "py"):
        for name, arguments in re.findall(r"(?ms)^([\w.]+)\((.*?)\)$", block):
            documented[name] = ast.unparse(ast.parse(f"lambda {' '.join(arguments.split())}: 0"))
    functions = {f"embstore.{name}": getattr(embstore, name) for name in embstore.__all__}
    functions |= {f"store.{name}": each for name, each in vars(Store).items() if name != "select"}
    functions |= {f"results.{name}": each for name, each in vars(embstore.Results).items()}
    assert documented == {
        name: f"lambda {plain_parameters(each)}: 0".replace(" :", ":")
        for name, each in functions.items()
        if inspect.isfunction(each) and "._" not in name
    }


def plain_parameters(function):
    """As written in its definition, without `self` and the annotations."""
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return str(inspect.Signature(bare))[1:-1]
