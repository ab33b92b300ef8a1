"""Checked chunks out of Zarr shards, in a few array operations however many there are."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import polars as pl
from numpy.typing import NDArray

from embstore.schemas.grid import Integers
from embstore.schemas.manifest import FeatureSet
from embstore.store.backends.storage import Ranges, Storage
from embstore.store.format import layout
from embstore.store.format.chunks import Chunks, are_sound, decompress, empty_chunks, is_sound

Shards = NDArray[np.void]
"""Records of a set's table of shards, by rising `position`. Unlike polars, they survive a fork."""

_RECORD = np.dtype([("position", "i8"), ("frames", "i8"), ("bytes", "i8"), ("seal", "S16")])
_INDEXES_AT_ONCE = 64


def as_records(table: pl.DataFrame) -> Shards:
    records = np.empty(table.height, _RECORD)
    for name in _RECORD.names or ():
        records[name] = table[name].to_numpy()
    return records[np.argsort(records["position"])]


def read_chunks(
    files: Storage, feature_set: FeatureSet, shards: Shards, blocks: Integers, wanted: Integers
) -> Chunks:
    """The `wanted` chunks of each block. Both rise, and `shards` are just those of the blocks."""
    per_shard = feature_set.shard_frames // feature_set.chunk_frames
    edges = [*np.searchsorted(blocks, shards["position"] * per_shard).tolist(), len(blocks)]
    entries = [blocks[first:stop, None] % per_shard for first, stop in pairwise(edges)]
    chunks = empty_chunks(feature_set, len(blocks), len(wanted))
    for first in range(0, len(shards), _INDEXES_AT_ONCE):
        some = slice(first, first + _INDEXES_AT_ONCE)
        paths = [layout.shard_path(feature_set, each) for each in shards["position"][some].tolist()]
        indexes = _indexes(files, feature_set, shards[some], paths)
        places = [
            index[own, wanted].reshape(-1, 2)
            for index, own in zip(indexes, entries[some], strict=True)
        ]
        flat = chunks[edges[first] : edges[first + len(paths)]].reshape(-1, chunks.shape[-1])
        _fill(files, feature_set, paths, places, flat)
    return chunks


def _indexes(
    files: Storage, feature_set: FeatureSet, shards: Shards, paths: Sequence[str]
) -> Integers:
    """The first byte and the size of each chunk, as (shard, block, chunk, 2)."""
    size = layout.tail_bytes(feature_set)
    tails = np.empty((len(shards), size), np.uint8)
    ends = zip(paths, shards["bytes"].tolist(), strict=True)
    files.read_into(
        [Ranges(path, [max(0, end - size)], [size]) for path, end in ends], tails.ravel()
    )
    for path, seal, tail in zip(paths, shards["seal"], tails, strict=True):
        # Checksums pass in a shard that is whole but in the wrong place. Its seal does not.
        found, index = tail[: layout.SEAL_BYTES], tail[layout.SEAL_BYTES :]
        if found.tobytes().hex().encode() != seal or not is_sound(index):
            raise files.damage(path, "damaged")
    numbers = tails[:, layout.SEAL_BYTES : -layout.CRC_BYTES].view("<i8")
    return numbers.reshape(len(shards), -1, feature_set.chunks_per_block, 2)


def _fill(
    files: Storage,
    feature_set: FeatureSet,
    paths: Sequence[str],
    places: Sequence[Integers],
    chunks: NDArray[np.uint8],
) -> None:
    """`places` has each shard's entries of the index, and `chunks` a row for each entry."""
    starts, sizes = np.concatenate(places).T
    owners = np.repeat(np.arange(len(paths)), [len(each) for each in places])
    # An absent chunk's numbers are -1. Compression adds at most a header.
    fits = (sizes > 0) & (sizes < 2 * chunks.shape[1] + 16)
    is_valid = (starts >= 0) & (fits if feature_set.compressed else sizes == chunks.shape[1])
    if not is_valid.all():
        raise files.damage(paths[owners[is_valid.argmin()]], "damaged")
    # Chunks that lie end to end take one read.
    breaks = (starts[1:] != (starts + sizes)[:-1]) | (owners[1:] != owners[:-1])
    firsts = np.flatnonzero(np.append(True, breaks))
    offsets, lengths = starts[firsts].tolist(), np.add.reduceat(sizes, firsts).tolist()
    edges = pairwise(np.searchsorted(owners[firsts], np.arange(len(paths) + 1)).tolist())
    ranges = [
        Ranges(path, offsets[a:b], lengths[a:b]) for path, (a, b) in zip(paths, edges, strict=True)
    ]
    data = np.empty(sizes.sum(), np.uint8) if feature_set.compressed else chunks.ravel()
    files.read_into(ranges, data)
    if not feature_set.compressed and are_sound(chunks):
        return
    stored = np.split(data, sizes.cumsum()[:-1])
    for owner, each, chunk in zip(owners.tolist(), stored, chunks, strict=True):
        if not is_sound(each):
            raise files.damage(paths[owner], "damaged")
        if feature_set.compressed:
            decompress(each, chunk)
