import json
import shutil
import subprocess
import sys

import dask.array
import numpy as np
import polars as pl
import pytest

import embstore
from embstore import InputError, StoreError
from embstore.schemas.tables import UTTERANCES
from embstore.store.read import array, lazy
from embstore.store.write.writer import open_writer
from tests.support.stores import DAMAGE, random_states, write_store
from tests.support.windows import plain_frames

TABLE = pl.DataFrame(
    [
        ("a", "talk", "ann", 0.0, 2.0),
        ("b", "talk", "bob", 1.53717, 9.0),
        ("c", "story", "ann", 3600.0, 5000.0),
    ],
    UTTERANCES,
    orient="row",
)
STATES = random_states(TABLE)


@pytest.fixture
def store(tmp_path):
    return write_store(tmp_path / "store", {"utterances": TABLE}, STATES)


def random_tokens(count):
    random = np.random.default_rng(1)
    rows = TABLE.sample(count, with_replacement=True, seed=1).with_columns(
        end=pl.min_horizontal("end", pl.col("start") + 8)
    )
    start = random.uniform(rows["start"], rows["end"] - 0.3)
    end = start + random.choice([0.004, 0.03, 0.3], count)
    return rows.select("utterance", P_start=start, P_end=end)


def shards(store):
    return sorted(store.files.root.glob("features.zarr/*/hidden/c.*"))


def test_hidden_is_lazy_and_on_the_recordings_clock(store):
    hidden = store.hidden("made-up", "c")
    assert isinstance(hidden.data, dask.array.Array)
    assert hidden.dims == ("layer", "time", "feature")
    assert hidden["time"].values[:2].tolist() == [3600.0125, 3600.0325]
    np.testing.assert_array_equal(hidden, STATES["c"].transpose(1, 0, 2))


@pytest.mark.parametrize("window", ["P", "P:50%", "P:25-75%", "P:30ms"])
def test_pool_equals_a_plain_loop_in_any_row_order(store, window, monkeypatch):
    monkeypatch.setattr(array, "SLAB_BYTES", 4096)
    monkeypatch.setattr(lazy, "_TASK_BYTES", 8192)
    tokens = random_tokens(150)
    pooled = store.pool("made-up", tokens, window)
    assert isinstance(pooled.data, dask.array.Array)
    assert (pooled.dims, pooled.dtype) == (("token", "layer", "feature"), np.float32)
    for row, (utterance, start, end) in zip(pooled.compute(), tokens.rows(), strict=True):
        origin = round(TABLE.filter(utterance=utterance)["start"].item() * 16_000)
        states = STATES[utterance][:500].astype(np.float64)
        centres = [origin + 200 + 320 * frame for frame in range(len(states))]
        frames, rule = plain_frames(window, round(start * 16_000), round(end * 16_000), centres)
        np.testing.assert_allclose(row, states[frames].mean(0), atol=1e-6)
        assert (row["frames"], row["rule"]) == (len(frames), rule)


def test_a_window_may_span_shards_and_slabs(store, monkeypatch):
    monkeypatch.setattr(array, "SLAB_BYTES", 2**18)
    assert len(shards(store)) > 2
    pooled = store.pool("made-up", store.utterances.reverse(), "utterance")
    expected = [STATES[name].astype(np.float64).mean(0) for name in "cba"]
    np.testing.assert_allclose(pooled, expected, atol=1e-6)


def test_every_finite_float16_is_read_exactly(tmp_path):
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    frame = values[np.isfinite(values)][None, None]
    table = TABLE.head(1).with_columns(end=0.03)
    store = write_store(tmp_path / "all", {"utterances": table}, {"a": frame})
    np.testing.assert_array_equal(store.pool("made-up", table, "utterance"), frame)


def test_layers_come_from_several_sets_in_the_order_asked(store):
    more = random_states(TABLE, layers=2, seed=5)
    store = write_store(store.files.root, {"utterances": TABLE}, more, layers=[7, 9])
    hidden = store.hidden("made-up", "a", layers=[9, 1])
    assert hidden["layer"].values.tolist() == [9, 1]
    np.testing.assert_array_equal(hidden, [more["a"][:, 1], STATES["a"][:, 1]])
    with pytest.raises(InputError, match=r"layers 0-2,7,9 of made-up, and not 3-4.*--layers 1-4"):
        store.hidden("made-up", "a", layers="1-4")


def test_no_tokens_give_an_empty_array(store):
    assert store.pool("made-up", random_tokens(3).clear(), "P").values.shape == (0, 3, 8)


def test_a_sheet_may_give_recording_start_and_end(store):
    sheet = pl.DataFrame({"recording": ["talk", "talk"], "start": [5.0, 0.5], "end": [5.1, 0.6]})
    by_name = sheet.select(utterance=pl.Series(["b", "a"]), P_start="start", P_end="end")
    expected = store.pool("made-up", by_name, "P")
    np.testing.assert_array_equal(store.pool("made-up", sheet, "token"), expected)

    in_overlap = pl.DataFrame({"recording": ["talk"], "start": [1.6], "end": [1.7]})
    with pytest.raises(InputError, match="several speakers"):
        store.pool("made-up", in_overlap, "token")
    named = store.pool("made-up", in_overlap.with_columns(speaker=pl.lit("bob")), "token")
    assert named["token"].item() == "b@1600"


@pytest.mark.parametrize(
    ("start", "end", "cause"),
    [
        (0.2, 0.3, "lies outside"),
        (8.9, 9.1, "lies outside"),
        (None, None, "is absent"),
        (3.0, 2.0, "ends before"),
    ],
)
def test_a_bad_part_is_an_error_that_names_its_row(store, start, end, cause):
    tokens = pl.DataFrame(
        {"token": ["x", "y"], "utterance": "b", "P_start": [2.0, start], "P_end": [2.1, end]}
    )
    with pytest.raises(InputError, match=rf"P {cause}.*1 token: row 2 \(y\)"):
        store.pool("made-up", tokens, "P")


def test_an_utterance_without_features_gives_the_command(tmp_path):
    store = write_store(tmp_path / "part", {"utterances": TABLE}, {"a": STATES["a"]})
    with pytest.raises(InputError, match=r"(?s)2 utterances: b, c.*embstore ingest CORPUS --model"):
        store.pool("made-up", TABLE, "utterance")


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(
    "pattern",
    ["features.zarr/*/hidden/c.1.0.0", "tables/index-*", "tables/utter*", "manifest.json"],
)
def test_a_damaged_file_raises_an_error_that_names_it(store, pattern, damage):
    (path,) = store.files.root.glob(pattern)
    DAMAGE[damage](path)
    with pytest.raises(StoreError, match=path.name):
        embstore.open(store.files.root).pool("made-up", TABLE, "utterance").compute()


def test_a_whole_shard_in_the_wrong_place_is_noticed(store):
    first, second, *_ = shards(store)
    shutil.copy(first, second)
    with pytest.raises(StoreError, match=second.name):
        store.hidden("made-up", "c").compute()


def test_a_newer_format_is_refused(store):
    path = store.files.root / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": 99}))
    with pytest.raises(StoreError, match=r"version 99.*Upgrade"):
        embstore.open(store.files.root)


def test_a_snapshot_does_not_see_later_commits(store):
    write_store(store.files.root, {"utterances": TABLE.head(2)}, {"a": STATES["a"]}, name="later")
    assert (store.models, store.utterances.height) == (["made-up"], 3)
    assert embstore.open(store.files.root).models == ["made-up", "later"]


def test_a_second_writer_is_told_who_holds_the_lock(store):
    root = store.files.root
    with open_writer(root), pytest.raises(StoreError, match=r"process \d+"), open_writer(root):
        pass


def test_reading_needs_no_model_libraries(store):
    program = (
        "import sys, embstore; store = embstore.open();"
        "store.pool('made-up', store.utterances.head(1), 'utterance').compute();"
        "assert not {'torch', 'transformers'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


PLAIN_STATISTICS = {
    "mean": lambda frames: np.nanmean(frames, 0),
    "std": lambda frames: np.nanstd(frames, 0),
    "max": lambda frames: np.nanmax(frames, 0),
    "centre": lambda frames: frames[(len(frames) - 1) // 2],
}


@pytest.mark.filterwarnings("ignore:.*(empty slice|All-NaN|Degrees of freedom)")
@pytest.mark.parametrize("has_gaps", [False, True])
@pytest.mark.parametrize("statistic", [*PLAIN_STATISTICS, "frames"])
def test_each_statistic_equals_numpys(tmp_path, statistic, has_gaps, monkeypatch):
    monkeypatch.setattr(array, "SLAB_BYTES", 512)
    monkeypatch.setattr(lazy, "_TASK_BYTES", 2048)
    states = {name: STATES[name][:500] + np.float16(300) for name in "ab"}
    if has_gaps:
        states = {name: np.where(each > 300, np.nan, each) for name, each in states.items()}
    store = write_store(tmp_path / "s", {"utterances": TABLE}, states, has_gaps=has_gaps)
    tokens = random_tokens(40).filter(pl.col("utterance") != "c")
    means = store.pool("made-up", tokens, "P")
    pooled = store.pool("made-up", tokens, "P", layers=[2, 0], statistic=statistic).values
    for row, mean, name in zip(pooled, means, tokens["utterance"], strict=True):
        frames = states[name][int(mean["first_frame"]) :][: int(mean["frames"]), [2, 0]]
        if statistic == "frames":
            np.testing.assert_array_equal(row[:, : len(frames)], frames.swapaxes(0, 1))
            assert np.isnan(row[:, len(frames) :]).all()
        else:
            expected = PLAIN_STATISTICS[statistic](frames.astype(np.float64))
            np.testing.assert_allclose(row, expected, rtol=1e-6)


def test_windows_of_one_length_need_no_padding(store):
    tokens = pl.DataFrame({"utterance": ["a", "b"], "start": [0.1, 2.0], "end": [0.2, 2.1]})
    frames = store.pool("made-up", tokens, "token", statistic="frames")
    assert dict(frames.sizes) == {"token": 2, "layer": 3, "frame": 5, "feature": 8}
    assert frames.notnull().all()
    with pytest.raises(InputError, match="Choose mean, std"):
        store.pool("made-up", tokens, "token", statistic="median")
