"""From a model's states to flushed shards with their digests, by processor time."""

import hashlib
import tempfile
import time
from pathlib import Path

import numpy as np
import tensorstore as ts

from benchmarks._made_up import FEATURES, LAYERS
from benchmarks.harness import Measured, report
from embstore.schemas.manifest import INT8_BLOCK, FeatureSet, Model
from embstore.schemas.tables import INDEX
from embstore.store.format import layout
from embstore.store.write.staging import Stager
from tests.support.stores import WAV2VEC2_GRID

FRAMES, UTTERANCES, ROUNDS = 512, 24, 5
_FRAMES_PER_SECOND = 50


def run(device: object) -> None:
    states = np.random.default_rng(0).standard_normal((FRAMES, LAYERS, FEATURES)).astype(np.float16)
    model = Model(name="made-up", family="wav2vec2", identity="0", origin="0")
    audio = FRAMES * UTTERANCES / _FRAMES_PER_SECOND
    for precision in ("float16", "int8"):
        shape = (tuple(range(LAYERS)), FEATURES)
        feature_set = layout.new_feature_set(model, WAV2VEC2_GRID, *shape, precision=precision)
        # Chunks of all layers are fewer, which suits tensorstore best.
        theirs = _median(_plain, feature_set.replace(chunk_layers=None), states)
        ours = _median(_stage, feature_set, states)
        np.testing.assert_array_equal(ours.result, theirs.result)
        report(
            f"Processor time to stage {audio:.0f} s of a base model's states in {precision}",
            "numpy and tensorstore",
            theirs,
            ours,
            f"{audio / ours.seconds:,.0f} s of audio in a second",
        )


def _median(write, feature_set: FeatureSet, states: np.ndarray) -> Measured:
    times = []
    for _ in range(ROUNDS):
        with tempfile.TemporaryDirectory(prefix=".bench", dir=".") as temporary:
            start = time.process_time()
            write(Path(temporary).resolve(), feature_set, states)
            times.append(time.process_time() - start)
            last = _array(Path(temporary).resolve(), feature_set).read().result()[-FRAMES:].copy()
    return Measured(float(np.median(times)), 0, last)


def _stage(folder: Path, feature_set: FeatureSet, states: np.ndarray) -> None:
    stager = Stager(folder, feature_set)
    for _ in range(UTTERANCES):
        stager.append(states)
    stager.finish(INDEX.to_frame())


def _plain(folder: Path, feature_set: FeatureSet, states: np.ndarray) -> None:
    array, size = _array(folder, feature_set), feature_set.shard_frames
    shard = np.empty((size, LAYERS, feature_set.width), feature_set.precision)
    for position in range(FRAMES * UTTERANCES // size):
        for rows in np.split(shard, size // FRAMES):
            assert np.isfinite(states).all()
            if feature_set.precision == "float16":
                rows[:] = states
            else:
                for first in range(0, FRAMES, 16):
                    rows[first : first + 16] = _int8(states[first : first + 16])
        target = array[position * size : (position + 1) * size]
        target.write(shard, can_reference_source_data_indefinitely=True).result()
        with (folder / layout.shard_name(position)).open("rb") as file:
            hashlib.file_digest(file, "sha256")


def _int8(states: np.ndarray) -> np.ndarray:
    """By the format's formula, without the check of its error that embstore makes."""
    blocks = states.astype(np.float32).reshape(*states.shape[:2], -1, INT8_BLOCK)
    sizes = np.abs(blocks)
    scales = np.ceil(6 * np.log2(sizes.max(axis=-1) / 127**2)) + 108
    units = np.exp2((scales.astype(np.float64) - 108) / 6).astype(np.float32)
    codes = np.copysign(np.rint(np.sqrt(sizes / units[..., None])), blocks)
    return np.concatenate([codes.reshape(states.shape), scales], axis=-1)


def _array(folder: Path, feature_set: FeatureSet) -> ts.TensorStore:
    metadata = layout.array_metadata(feature_set, FRAMES * UTTERANCES // feature_set.shard_frames)
    spec = {"driver": "zarr3", "kvstore": f"file://{folder}/", "metadata": metadata}
    return ts.open(spec, open=True, assume_metadata=True).result()
