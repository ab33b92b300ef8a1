"""How a feature set lies in the Zarr hierarchy. See docs/format.md."""

import re
import secrets
from typing import Any

import polars as pl

from embstore.schemas.grid import FrameGrid
from embstore.schemas.layers import Layer
from embstore.schemas.manifest import FeatureSet, Model, Precision

HIERARCHY = "features.zarr"
TABLES = "tables"
STAGING = "staging"

SEAL_BYTES = 8
CRC_BYTES = 4

SET_ID = r"[A-Za-z0-9-]*-[0-9a-f]{8}"
SHARD_NAME = r"c\.(\d+)\.0\.0"
TABLE_PATH = rf"{TABLES}/[\w-]+-[0-9a-f]{{16}}\.parquet"
PUBLISHED = (
    rf"manifest\.json|{TABLE_PATH}|{re.escape(HIERARCHY)}/"
    rf"({SET_ID}/((hidden|codes|layer)/)?)?(zarr\.json|{SHARD_NAME}|c\.0)"
)
"""Patterns for the names that embstore gives. It neither serves nor deletes any other."""

BYTES = {"name": "bytes", "configuration": {"endian": "little"}}
_CRC = {"name": "crc32c"}

_BLOCKS_PER_SHARD = 512
_BLOCK_BYTES = 32 * 1024
_INDEX_ENTRY_BYTES = 16


def new_feature_set(
    model: Model,
    grid: FrameGrid,
    layers: tuple[Layer, ...],
    features: int,
    *,
    precision: Precision = "float16",
    compress: bool = False,
    **settings: Any,
) -> FeatureSet:
    # A window is a few frames, so blocks are too, unless that would make them tiny to fetch.
    fitting = min(64, max(4, _BLOCK_BYTES // (len(layers) * features * 2)))
    chunk_frames = 2 ** (fitting.bit_length() - 1)
    # Acoustic features are few, differ in unit and can be undefined: int8 suits none of that.
    is_acoustic = model.kind == "acoustic" or settings.get("has_gaps")
    return FeatureSet(
        # The random end keeps a set from taking the paths of one that was removed.
        id=f"{re.sub(r'[^A-Za-z0-9]+', '-', model.name)[:60]}-{secrets.token_hex(4)}",
        model=model,
        grid=grid,
        layers=layers,
        features=features,
        precision="float16" if is_acoustic else precision,
        compressed=compress,
        chunk_frames=chunk_frames,
        chunk_layers=1,
        shard_frames=chunk_frames * _BLOCKS_PER_SHARD,
        **settings,
    )


def group_path(feature_set: FeatureSet) -> str:
    return f"{HIERARCHY}/{feature_set.id}"


def array_path(feature_set: FeatureSet) -> str:
    # Codes have another name, so that no reader takes them for values.
    return f"{group_path(feature_set)}/{'codes' if feature_set.precision == 'int8' else 'hidden'}"


def shard_name(position: int) -> str:
    return f"c.{position}.0.0"


def shard_path(feature_set: FeatureSet, position: int) -> str:
    return f"{array_path(feature_set)}/{shard_name(position)}"


def shards_of(feature_set: FeatureSet, index: pl.DataFrame) -> pl.DataFrame:
    """An index's rows, once for each shard that they lie in, with its `position`."""
    first, last = pl.col("offset"), pl.col("offset") + pl.col("frames") - 1
    size = feature_set.shard_frames
    positions = pl.int_ranges(first // size, last // size + 1)
    return index.with_columns(position=positions).explode("position")


def tail_bytes(feature_set: FeatureSet) -> int:
    """Of a shard's index, and of the seal before it, which ends in the last chunk's checksum."""
    chunks = feature_set.shard_frames // feature_set.chunk_frames * feature_set.chunks_per_block
    return SEAL_BYTES + chunks * _INDEX_ENTRY_BYTES + CRC_BYTES


def array_metadata(feature_set: FeatureSet, shards: int) -> dict[str, Any]:
    """The `zarr.json` of a set's array with room for this many shards."""
    frame, is_int8 = [len(feature_set.layers), feature_set.width], feature_set.precision == "int8"
    blosc = {"name": "blosc", "configuration": blosc_settings(feature_set)}
    sharding = {
        "chunk_shape": [feature_set.chunk_frames, feature_set.chunk_depth, feature_set.width],
        "codecs": [BYTES, blosc, _CRC] if feature_set.compressed else [BYTES, _CRC],
        "index_codecs": [BYTES, _CRC],
        "index_location": "end",
    }
    return zarr_array(
        [shards * feature_set.shard_frames, *frame],
        [feature_set.shard_frames, *frame],
        ["frame", "layer", "byte" if is_int8 else "feature"],
        feature_set.precision,
        fill_value(feature_set),
        [{"name": "sharding_indexed", "configuration": sharding}],
    )


def zarr_array(
    shape: list[int],
    chunk: list[int],
    dimensions: list[str],
    data_type: str,
    fill_value: int | str,
    codecs: list[Any],
) -> dict[str, Any]:
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": shape,
        "dimension_names": dimensions,
        "data_type": data_type,
        "fill_value": fill_value,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "codecs": codecs,
    }


def fill_value(feature_set: FeatureSet) -> int | str:
    return -128 if feature_set.precision == "int8" else "NaN"


def blosc_settings(feature_set: FeatureSet) -> dict[str, Any]:
    # Shuffling sets the exponents apart, which are all that compresses.
    settings = {"cname": "zstd", "clevel": 1, "shuffle": "shuffle", "blocksize": 0}
    return settings | {"typesize": feature_set.layer_bytes // feature_set.width}
