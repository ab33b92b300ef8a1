"""Scans, selections that read only what they select, and forked readers."""

import pickle
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

import embstore
from embstore import InputError, StoreError
from embstore.schemas.tables import UTTERANCES
from embstore.store.backends.files import Files
from embstore.store.format import layout
from embstore.store.format.chunks import are_sound, with_crc
from embstore.store.read import array, lazy
from tests.support import format1, servers
from tests.support.stores import flip_a_bit, random_states, write_store

TABLE = pl.DataFrame(
    [
        ("a", "talk", "ann", 0.0, 2.0),
        ("b", "talk", "bob", 2.53717, 6.0),
        ("c", "x", "cy", 0.0, 1.0),
    ],
    UTTERANCES,
    orient="row",
)
STATES = random_states(TABLE.head(2), layers=5, features=1100)
"""c is not encoded. Layers 0 to 2 are one set, and 3 and 4 another."""
TOKENS = pl.DataFrame(
    {
        "utterance": list("baabba"),
        "start": [5.0, 1.0, 0.1, 2.6, 5.02, 1.5],
        "end": [5.1, 1.004, 0.4, 4.0, 5.2, 1.6],
    }
)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    root = tmp_path_factory.mktemp("frames")
    for part in (slice(3), slice(3, 5)):
        own = {name: states[:, part] for name, states in STATES.items()}
        store = write_store(root, {"utterances": TABLE}, own, layers=range(5)[part])
    return store


@pytest.fixture
def ranges(monkeypatch):
    """The sizes of the ranges that were read, but for shards' indexes."""
    sizes, read = [], Files.read_into

    def spy(files, wanted, out):
        sizes.extend(
            size for each in wanted for size in each.sizes if size % 16 != 12 or size < 9e3
        )
        read(files, wanted, out)

    monkeypatch.setattr(Files, "read_into", spy)
    return sizes


def joined(scan):
    return type(scan[0])(*map(np.concatenate, zip(*scan, strict=True)))


def test_a_scan_gives_every_encoded_frame_once(store):
    scan = store.scan("made-up", layers=[4, 0, 3], batch_frames=40)
    whole = joined(scan)
    assert scan.shape == whole.values.shape and max(len(each.row) for each in scan) < 80
    np.testing.assert_array_equal(whole.values, np.concatenate([*STATES.values()])[:, [4, 0, 3]])
    for name in STATES:
        times = store.hidden("made-up", name)["time"]
        np.testing.assert_array_equal(whole.time[whole.utterance == name], times)


@pytest.mark.parametrize(
    ("probe", "announces"), [(lambda *_: 1, False), (lambda *_: -1, True), (None, True)]
)
def test_ranges_are_announced_to_the_disk_unless_they_are_in_memory(
    store, monkeypatch, probe, announces
):
    announced = []
    monkeypatch.setattr("embstore.store.backends.ranges._preadv2", probe)
    monkeypatch.setattr("os.POSIX_FADV_WILLNEED", 3, raising=False)
    monkeypatch.setattr("os.posix_fadvise", lambda *call: announced.append(call[2]), raising=False)
    np.testing.assert_array_equal(store.hidden("made-up", "a").sel(layer=1), STATES["a"][:, 1])
    assert (sum(announced) > STATES["a"][:, 1].nbytes) == announces


@pytest.mark.parametrize("batch_frames", [1, 7, None])
def test_a_scan_of_windows_has_their_frames_and_no_padding(store, batch_frames):
    scan = store.scan("made-up", TOKENS, "token", layers=1, batch_frames=batch_frames)
    whole = joined(pickle.loads(pickle.dumps(scan)))
    for row, pooled in enumerate(store.pool("made-up", TOKENS, "token")):
        own, name = whole.row == row, TOKENS["utterance"][row]
        frames = int(pooled["first_frame"]) + np.arange(int(pooled["frames"]))
        np.testing.assert_array_equal(whole.values[own, 0], STATES[name][frames, 1])
        np.testing.assert_array_equal(
            whole.time[own], store.hidden("made-up", name)["time"][frames]
        )
        assert whole.frame[own].tolist() == list(range(len(frames)))
        assert set(whole.token[own]) == {pooled["token"].item()}


def test_a_clips_frames_are_on_the_recordings_clock():
    store = embstore.open(format1.ROOT)
    token = embstore.find_tokens(store, "ccr").head(1)
    (batch,) = store.scan("plain:clips2000", token, "CC")
    np.testing.assert_array_equal(batch.values, format1.values("plain:clips2000", "u0000"))
    np.testing.assert_allclose(batch.time, (3520 + 200 + 320 * np.arange(6)) / 16_000)
    with pytest.raises(InputError, match="holds clips"):
        store.scan("plain:clips2000")


def test_a_scan_refuses_what_it_cannot_give(store):
    assert list(store.scan("made-up", TOKENS.clear(), "token")) == []
    for arguments, named, message in (
        ([TOKENS], {}, "both tokens and a window"),
        ([TABLE, "utterance"], {}, "no features for 1 utterance: c"),
        ([], {"layers": 7}, "and not 7"),
        ([], {"batch_frames": 0}, "at least one frame"),
    ):
        with pytest.raises(InputError, match=message):
            store.scan("made-up", *arguments, **named)


def random_key(random, size):
    kind = random.integers(5 if size else 1)
    low, high = random.integers(-size - 1, size + 2, 2).tolist()
    return [
        lambda: slice(low, high, random.choice([1, 2, -1])),
        lambda: slice(None),
        lambda: int(random.integers(-size, size)),
        lambda: random.integers(-size, size, 3),
        lambda: random.random(size) < 0.6,
    ][kind]()


@pytest.mark.parametrize("what", ["hidden", "mean", "frames"])
def test_any_selection_equals_that_of_the_whole(store, what, monkeypatch):
    monkeypatch.setattr(lazy, "_TASK_BYTES", 2**19)
    monkeypatch.setattr(array, "SLAB_BYTES", 2**17)
    layers, random = [4, 1, 0, 3], np.random.default_rng(0)
    if what == "hidden":
        unread = store.hidden("made-up", "b", layers=layers)
    else:
        unread = store.pool("made-up", TOKENS, "token", layers=layers, statistic=what)
    whole = unread.compute()
    for _ in range(25):
        ours, theirs = unread.variable, whole.variable
        for _ in range(3):
            chosen = (each for each in ours.sizes.items() if random.random() < 0.5)
            key = {name: random_key(random, size) for name, size in chosen}
            order = random.permutation([n for n in ours.dims if not isinstance(key.get(n), int)])
            ours, theirs = (each.isel(key).transpose(*order) for each in (ours, theirs))
        np.testing.assert_array_equal(ours.values, theirs.values, strict=True)


def test_a_selection_reads_only_what_it_selects(store, ranges):
    chunk = 4 * 1100 * 2 + 4
    vectors, hidden = store.pool("made-up", TOKENS, "token"), store.hidden("made-up", "a")
    for selection, expected in (
        (vectors.isel(token=1).sel(layer=1), [chunk]),
        (vectors.sel(layer=[0, 2]).T.isel(token=[1]), [chunk, chunk]),
        (vectors.sel(token="a@1500", layer=slice(0, 2)), [2 * 3 * chunk]),  # One range.
        (pickle.loads(pickle.dumps(vectors))[1, 4], [chunk]),
        (hidden.sel(layer=2, time=slice(0.0, 0.15)), [chunk, chunk]),
    ):
        ranges.clear()
        selection.compute()
        assert ranges == expected


def test_what_is_assigned_to_a_lazy_array_is_what_is_selected(store):
    vectors = store.pool("made-up", TOKENS, "token")
    vectors[0] = 7
    assert (vectors[0].values == 7).all()


def test_any_flipped_bit_among_many_chunks_is_found():
    random = np.random.default_rng(0)
    chunks = np.array([list(with_crc(random.bytes(9))) for _ in range(70)], np.uint8)
    assert are_sound(chunks)
    for place in np.ndindex(chunks.shape):
        damaged = chunks.copy()
        damaged[place] ^= 1 << random.integers(8)
        assert not are_sound(damaged)


@pytest.mark.parametrize("settings", [{}, {"compress": True}, {"precision": "int8"}])
def test_damage_stops_only_the_layer_that_has_it(tmp_path, settings):
    store = write_store(tmp_path / "s", {"utterances": TABLE}, STATES, **settings)
    sound = store.hidden("made-up", "a", layers="1-4").values
    flip_a_bit(store.files.root / layout.shard_path(store.manifest.sets[0], 0))
    np.testing.assert_array_equal(store.hidden("made-up", "a")[1:], sound)
    for read in (store.hidden("made-up", "a")[0].compute, lambda: list(store.scan("made-up"))):
        with pytest.raises(StoreError, match=r"c\.0\.0\.0 is damaged"):
            read()


FORKED = """
import multiprocessing, sys
import numpy as np, polars as pl, embstore

tokens = pl.read_csv("tokens.csv")
stores = [embstore.open(place) for place in sys.argv[1:]]
lazy = [store.pool("made-up", tokens, "token") for store in stores]

def read(number):
    store = stores[number]
    try:
        store.hidden("made-up", "c")
    except embstore.InputError as error:
        return [
            str(error),
            (2 * lazy[number][3]).values,
            store.hidden("made-up", store.utterances["utterance"][1]).values,
            store.pool("made-up", tokens[1:3], "token").sel(layer=4).values,
            [batch.values for batch in store.scan("made-up", layers=1)],
        ]

expected = [read(0), read(1)]
with multiprocessing.get_context("fork").Pool(1) as workers:
    np.testing.assert_equal(workers.map_async(read, [0, 1]).get(100), expected)
"""


def test_a_fork_reads_a_store_that_its_parent_has_used(store):
    TOKENS.write_csv("tokens.csv")
    with servers.running(servers.static_files(store.files.root)) as url:
        subprocess.run([sys.executable, "-c", FORKED, store.files.root, url], check=True)
