"""What an analyst takes away: exports, pooled arrays and a summary."""

import csv
import shlex
import shutil
import subprocess
import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import embstore
from embstore.store.export import Export, export_to
from tests.support.docs import example, examples
from tests.support.shared_store import (
    MODEL,
    corpus,
    plain_means,
    plain_windows,
    vowels,
    write_shared_store,
)
from tests.support.stores import DAMAGE, random_states, write_store

FEATURES = r"^feature_\d+$"
STATISTICS = {
    "mean": lambda frames: frames.mean(axis=0),
    "std": lambda frames: frames.std(axis=0),
    "max": lambda frames: frames.max(axis=0),
    "centre": lambda frames: frames[(len(frames) - 1) // 2],
}


@pytest.fixture
def store():
    return write_shared_store(Path("store"))


@pytest.fixture
def export(cli, store):
    def run(sheet, out, *options, **expected):
        sheet.write_csv("sheet.csv")
        arguments = "--tokens", "sheet.csv", "--window", "token", "--out", out, *options
        return cli("export", *arguments, **expected)

    return run


@pytest.mark.parametrize("statistic", [*STATISTICS, "frames"])
def test_every_format_holds_the_same_as_a_plain_loop(store, statistic):
    tokens = (
        vowels().sample(20, shuffle=True, seed=0).with_columns(pl.col("end") + pl.row_index() / 400)
    )
    selection = store.select(MODEL, tokens, "token", layers=[2, 0], statistic=statistic)
    for name in ("out.parquet", "out.csv", "out.npz"):
        export_to(Path(name), Export(selection, batch_bytes=2048))
    table, arrays = pl.read_parquet("out.parquet"), np.load("out.npz")
    assert_frame_equal(pl.read_csv("out.csv", schema=table.schema), table, check_exact=True)

    windows = [window[:, [2, 0]] for window in plain_windows(tokens)]
    rows = [
        each.swapaxes(0, 1) if statistic == "frames" else STATISTICS[statistic](each)
        for each in windows
    ]
    features = table.select(FEATURES).to_numpy()
    expected = np.concatenate([each.reshape(-1, 16) for each in rows])
    np.testing.assert_allclose(features, expected, atol=1e-6)
    vectors = arrays["vectors"].reshape(-1, 16)
    np.testing.assert_array_equal(vectors[~np.isnan(vectors[:, 0])], features)

    once = table.unique("token", keep="first", maintain_order=True)
    assert once["frames"].to_list() == [len(window) for window in windows]
    assert (
        arrays["layer"].tolist() == table["layer"].unique(maintain_order=True).to_list() == [2, 0]
    )
    for column in once.select(pl.exclude(FEATURES, "layer", "frame")):
        assert np.broadcast_to(arrays[column.name], 20).tolist() == column.to_list()


def test_a_sheet_keeps_its_order_and_its_columns(export):
    sheet = vowels().sample(30, shuffle=True, seed=0).with_columns(model=pl.lit("mine"), age=None)
    export(sheet, "out.npz")
    arrays = np.load("out.npz")
    np.testing.assert_allclose(arrays["vectors"], plain_means(sheet), atol=1e-6)
    assert (arrays["model"], arrays["own_model"][0], arrays["age"][0]) == (MODEL, "mine", "")


@pytest.mark.parametrize(
    ("finder", "window"), [("ccr", "CC"), ("words", "word"), ("utterances", "utterance")]
)
def test_a_finders_tokens_get_what_pool_gives(cli, store, finder, window):
    where = "speaker <> 'voice03'"
    said = cli("export", "--tokens", finder, "--window", window, "--where", where, "--out", "o.npz")
    tokens = embstore.find_tokens(store, finder).filter(pl.col("speaker") != "voice03")
    np.testing.assert_array_equal(np.load("o.npz")["vectors"], store.pool(MODEL, tokens, window))
    assert "outside --where" in said.stdout


def test_no_text_becomes_a_formula(export):
    notes = ["=1+1", "+1+cmd", "-ing", "@SUM(A1)", 'plain, "quoted"']
    sheet = vowels().head(5).with_columns(pl.Series("=note", notes))
    export(sheet, "out.csv", "--layers", "1")
    export(sheet, "out.parquet", "--layers", "1")
    rows = list(csv.DictReader(Path("out.csv").read_text().splitlines()))
    assert [row["'=note"] for row in rows] == [*(f"'{note}" for note in notes[:4]), notes[4]]
    assert min(float(row["feature_0"]) for row in rows) < 0
    assert pl.read_parquet("out.parquet")["=note"].to_list() == notes


@pytest.mark.parametrize(
    ("out", "options", "status", "message"),
    [
        ("out.xlsx", [], 2, "must end in one of .parquet, .npz, .csv"),
        ("sheet.csv", [], 1, "is a sheet that this reads"),
        ("out.csv", ["--statistic", "median"], 2, "Choose mean, std"),
        ("out.csv", ["--model", "a", "--model", "b"], 2, "--model a+b"),
        ("out.csv", ["--layers", "9"], 1, "has layers 0-2"),
        ("out.csv", ["--where", "label = 'ZZ'"], 1, "no tokens to export"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(export, out, options, status, message):
    assert message in export(vowels(), out, *options, status=status).stderr
    assert sorted(path.name for path in Path().iterdir()) == ["sheet.csv", "store"]
    assert pl.read_csv("sheet.csv").equals(vowels())


def test_a_failed_export_leaves_the_earlier_file(export):
    export(vowels().head(3), "out.parquet")
    earlier = {path: path.read_bytes() for path in Path().glob("[o.]*")}
    DAMAGE["truncated"](next(Path("store").glob("features.zarr/*/hidden/c.*")))
    assert "is damaged" in export(vowels(), "out.parquet", status=1).stderr
    assert {path: path.read_bytes() for path in Path().glob("[o.]*")} == earlier


@pytest.mark.parametrize("name", ["out.npz", "out.parquet"])
def test_memory_follows_the_batch_and_not_the_file(name, monkeypatch):
    monkeypatch.setattr("embstore.store.read.array.SLAB_BYTES", 2**15)  # As small as this store.
    tables, states = corpus()
    wide = {utterance: np.tile(values, (1, 8, 4)) for utterance, values in states.items()}
    store = write_store(Path("store"), tables, wide)
    selection = store.select("made-up", pl.concat([vowels().head(4)] * 500), "token")
    export_to(Path(name), Export(store.select("made-up", vowels().head(1), "token")))  # Imports.

    def is_lean():
        tracemalloc.start()
        export_to(Path(name), Export(selection, batch_bytes=2**20))
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak < Path(name).stat().st_size / 2

    assert is_lean() or is_lean()  # Now and then a run takes some megabytes more.


def test_the_pages_examples_run(cli):
    store = write_shared_store(Path("demo/store"))
    for line in examples("export.md", "sh")[0].splitlines():
        cli(*shlex.split(line)[1:])
    exec(example("export.md", "py", "pandas"), names := {})
    expected = store.pool(MODEL, embstore.find_tokens(store, "ccr"), "CC").sel(layer=2).values
    np.testing.assert_array_equal([names["features"], names["same"]], [expected, expected])
    if shutil.which("Rscript"):
        script = example("export.md", "r", "read.csv") + "cat(sum(features[layer2$reduced, ]))"
        printed = subprocess.check_output(["Rscript", "-e", script])
        assert float(printed) == pytest.approx(expected[names["arrays"]["reduced"]].sum(), abs=1e-3)


def test_a_notebook_shows_a_summary_in_which_text_stays_text():
    html = write_shared_store(Path("<b>&store"), "<script>alert(1)</script>")._repr_html_()
    assert all(text in html for text in ("48 utterances", "12 speakers", "<td>0-2</td>"))
    assert "&lt;script&gt;" in html and "&lt;b&gt;&amp;store" in html
    assert "<script" not in html and "<b>" not in html


def test_changing_pooled_values_changes_no_later_result(store):
    lazy = store.pool(MODEL, vowels(), "token")
    for pooled in (lazy, lazy.persist()):
        pooled.values[:] = 0
        np.testing.assert_allclose(pooled, plain_means(vowels()), atol=1e-6)


def test_pool_takes_pandas_and_gives_its_columns_as_coordinates(store):
    tokens = vowels().with_columns(layer=pl.lit("deep"), own_layer=pl.row_index())
    pooled = store.pool(MODEL, tokens.to_pandas().set_index("utterance"), "token")
    np.testing.assert_allclose(pooled, plain_means(vowels()), atol=1e-6)
    assert pooled["utterance"].values.tolist() == tokens["utterance"].to_list()
    assert pooled["own_layer"].values.tolist() == list(range(tokens.height))
    assert set(pooled["own_own_layer"].values) == {"deep"}
    with pytest.raises(embstore.InputError, match="polars or pandas"):
        store.pool(MODEL, tokens.to_dicts(), "token")


def test_a_join_has_its_models_side_by_side(export, store, monkeypatch):
    monkeypatch.setattr(
        "embstore.probes.design.studied_models.is_acoustic", lambda store, name: name == "mfcc"
    )
    states = random_states(store.utterances, layers=1, features=2, seed=1)
    store = write_store(Path("store"), corpus()[0], states, "mfcc")
    encoder, acoustic = (store.pool(name, vowels(), "token").values for name in (MODEL, "mfcc"))
    export(vowels(), "out.npz", "--model", f"mfcc+{MODEL}", "--layers", "1-2")
    arrays = np.load("out.npz")
    assert arrays["model"] == f"mfcc+{MODEL}" and list(arrays["layer"]) == [1, 2]
    np.testing.assert_array_equal(
        arrays["vectors"], np.dstack([acoustic[:, [0, 0]], encoder[:, 1:]])
    )
    export(vowels(), "out.parquet", "--model", f"{MODEL}+{MODEL}", "--layers", "2")
    features = pl.read_parquet("out.parquet").select(r"^feature_\d+$")
    np.testing.assert_array_equal(features, np.tile(encoder[:, 2], 2))
