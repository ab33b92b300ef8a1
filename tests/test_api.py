"""The functions give what the commands give, and the notebook runs."""

import inspect
import json
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import polars as pl
import pytest
from nbclient import NotebookClient
from polars.testing import assert_frame_equal

import embstore
from embstore.api._keywords import CorpusKeywords
from embstore.cli import main
from embstore.ingest.demo.synthesis import synthesise_corpus
from tests.support.planted import cluster_corpus, write_corpus

QUICK = {"models": "mfcc", "classifier": "logistic", "label": "reduced", "windows": "CC"}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    write_corpus(folder := tmp_path_factory.mktemp("api") / "corpus", cluster_corpus(8, 2))
    return folder


@pytest.fixture(scope="module")
def store(corpus):
    codes = pl.DataFrame({"Speaker": [f"s{n}" for n in range(8)], "site": ["007", "=1"] * 4})
    return embstore.ingest_corpus(
        corpus, corpus.parent / "store", models="mfcc", metadata=codes.to_pandas()
    )


@pytest.fixture(scope="module")
def results(store):
    return embstore.probe(store, embstore.find_tokens(store, "ccr"), **QUICK)


def test_a_table_gives_what_its_sheet_gives_the_command(cli, store, capsys):
    table = embstore.find_tokens(store, "ccr").select(
        File="recording", Start="CC_start", End="CC_end", reduced="reduced"
    )
    keywords = QUICK | {"windows": None, "folds": 2}
    results = embstore.probe(store, table.to_pandas(), **keywords)
    assert not list(Path().iterdir()) and not capsys.readouterr().out
    table.write_csv("t.csv")
    options = "--tokens t.csv --label reduced --model mfcc --classifier logistic --folds 2"
    cli("probe", "--store", store.files.describe(), *options.split(), "--out", "out")
    assert_frame_equal(results.predictions, pl.read_parquet("out/predictions.parquet"))
    assert_frame_equal(results.scores, pl.read_csv("out/scores.csv"))


def test_loaded_results_are_the_fresh_ones(results):
    loaded = embstore.load_results(results.save("out"))
    shutil.rmtree("out")
    again = embstore.load_results(loaded.save("copy"))
    assert list(again.tables) == list(results.tables)
    for name, table in results.tables.items():
        assert_frame_equal(again.tables[name], table, check_exact=True)
    assert {"007", "=1"} <= set(again.tables["groups"]["value"])
    assert again.findings == results.findings != []
    assert again.figures == results.figures == ["accuracy_by_layer", "confusion"]
    for name in results.figures:
        sizes = (each.plot(name).get_size_inches() for each in (again, results))
        np.testing.assert_allclose(*sizes, atol=0.01)

    Path("copy/scores.csv").write_text("mine")
    with pytest.raises(embstore.InputError, match="replaces only its own files"):
        again.save("copy")
    Path("secret.csv").write_text("a\n1")
    Path("copy/run.json").write_text(json.dumps(again.record | {"files": ["../secret.csv"]}))
    with pytest.raises(embstore.InputError, match="outside"):
        embstore.load_results("copy")


def test_a_cell_shows_findings_as_text(results, monkeypatch):
    monkeypatch.setitem(results.record, "findings", ["<script>"])
    html = results._repr_html_()
    assert "&lt;script&gt;" in html and "<script" not in html and "<img" in html
    assert f"<p>{results.predictions['token'].n_unique()} tokens of " in html


def test_export_returns_what_it_would_write(store):
    sheet = embstore.checking_sheet(store, "ccr")
    heard = sheet.with_columns(exclude=pl.row_index() < 3).to_pandas()
    table = embstore.export(store, "ccr", corrections=heard)
    tokens = embstore.export(store, "ccr", corrections=heard, out="out.parquet")
    assert_frame_equal(table, pl.read_parquet("out.parquet"))
    assert set(tokens["token"]) == set(sheet["token"][3:])


def test_a_store_lists_what_is_encoded_and_is_maintained(corpus, capsys):
    empty = embstore.ingest_corpus(corpus, models="mfcc", dry_run=True)
    assert empty.encoded().is_empty() and not Path("store").exists()
    assert "GB to write" in capsys.readouterr().err
    store = embstore.ingest_corpus(corpus, models="mfcc", where="speaker = 's1'")
    assert store.encoded("mfcc").rows() == [("mfcc", "s1-0", "0"), ("mfcc", "s1-1", "0")]
    assert embstore.verify(store).is_empty()
    assert embstore.remove(store, speakers="s1").utterances == 2
    assert store.latest().encoded().is_empty()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: embstore.probe(s, "words"), "needs --label"),
        (lambda s: embstore.probe(s, [{"start": 1}], "x"), "polars or pandas"),
        (lambda s: embstore.probe(s, pl.DataFrame({"x": [1]}), "x"), "table of tokens has no col"),
        (lambda s: embstore.probe(s, classifier=dict), "scikit-learn estimator"),
        (lambda s: embstore.probe(s, folds=1), "folds"),
        (lambda s: embstore.study(s, "none"), "neither a recipe"),
        (lambda s: embstore.ingest_corpus("none", models="mfcc"), "does not exist"),
        (lambda s: embstore.ingest_corpus(".", precision="int4"), "float16, int8"),
        (lambda s: embstore.align(".", "out", speaker_case="lower"), "merge, keep"),
        (lambda s: embstore.export(s, "ccr", out="/dev/null/a.csv"), "/dev/null"),
        (lambda s: embstore.load_results("."), "no finished results"),
        (lambda s: embstore.remove(s), "Say what to remove"),
    ],
)
def test_mistakes_raise_our_errors(store, call, message):
    with pytest.raises(embstore.EmbstoreError, match=message):
        call(store)


def test_an_error_says_which_keywords_its_options_are(cli, store):
    with pytest.raises(embstore.InputError) as caught:
        embstore.probe(store, time="CC@end:-40..0ms", windows="CC")
    assert caught.value.__notes__ == ["In Python, --time is time=, --window is windows="]
    with pytest.raises(embstore.InputError) as caught:  # A command that it quotes keeps its own.
        embstore.code(store, "ccr", "variant")
    assert caught.value.__notes__ == ["In Python, --tokens is tokens=, --codes is codes="]
    assert "Python" not in cli("probe", "--tokens", "words", status=2).output


@pytest.mark.parametrize(
    ("command", "function"),
    [("ingest", "ingest_corpus"), ("tokens", "checking_sheet")]
    + [(name, name) for name in "probe study code align export verify remove demo".split()]
    + [(name, name) for name in "similar distance measure explore".split()],
)
def test_each_option_is_a_keyword(command, function):
    keywords = set(inspect.signature(getattr(embstore, function)).parameters)
    keywords |= set(CorpusKeywords.__annotations__) if "reading" in keywords else set()
    spelt = {"finder": "tokens"}
    spelt |= {"models": "model"} if command == "export" else {}
    options = {spelt.get(each.name, each.name) for each in main.get_command(None, command).params}
    assert options - keywords <= {"as_json", "show", "port", "no_browser"}


def test_each_name_is_documented_and_shown_to_type_checkers():
    docs = Path(__file__).parents[1] / "docs"
    manual = (docs / "python.md").read_text() + (docs / "reference.md").read_text()
    for name in embstore.__all__:
        assert f"import {name} as {name}\n" in inspect.getsource(embstore)
        assert f"`{name}" in manual or f"embstore.{name}" in manual


def test_help_imports_no_data_library():
    program = (
        "import sys; from embstore.cli import main; main(['--help'], standalone_mode=False);"
        "assert not {'numpy', 'polars', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)


def test_the_notebook_goes_from_audio_to_a_figure(tiny_model):
    notebook = nbformat.read(Path(__file__).parents[1] / "examples/first_probe.ipynb", 4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert sum(len(cell.source.splitlines()) for cell in cells) < 15
    shutil.copytree(tiny_model(), "facebook/wav2vec2-base-960h")
    synthesise_corpus(Path("demo/corpus"), speakers=8, sentences=4)
    updates = []
    client = NotebookClient(notebook, resources={"metadata": {"path": str(Path.cwd())}})
    original = client.process_message
    client.process_message = lambda message, *rest: (
        updates.append(str(message["content"].get("data"))) or original(message, *rest)
    )
    client.execute()
    outputs = [output for cell in cells for output in cell.outputs]
    probed, plotted, loaded = (each.data for each in outputs if "execution_count" in each)
    assert "On C1:50%" in probed["text/html"] and "<img" in probed["text/html"]
    assert "image/png" in plotted and "balanced_accuracy" in loaded["text/html"]
    assert any("fits/s" in each or "starting" in each for each in updates)
    record = json.loads(Path("demo/discriminant/run.json").read_text())
    assert record["recipe"]["experiment"][0]["classifier"] == "LinearDiscriminantAnalysis()"
