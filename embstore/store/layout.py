"""How a feature set lies in the Zarr hierarchy. See docs/format.md."""

import re
import secrets
from typing import Any

from embstore.schemas.grid import FrameGrid
from embstore.schemas.layers import Layer
from embstore.schemas.manifest import FeatureSet, Model

HIERARCHY = "features.zarr"
TABLES = "tables"
STAGING = "staging"

SEAL_BYTES = 8

_CHUNKS_PER_SHARD = 512
_CHUNK_BYTES = 32 * 1024
_INDEX_ENTRY_BYTES = 16
_CHECKSUM_BYTES = 4


def new_feature_set(
    model: Model, grid: FrameGrid, layers: tuple[Layer, ...], features: int, **settings: Any
) -> FeatureSet:
    # A window is a few frames, so chunks are too, unless that would make them tiny to fetch.
    fitting = min(64, max(4, _CHUNK_BYTES // (len(layers) * features * 2)))
    chunk_frames = 2 ** (fitting.bit_length() - 1)
    return FeatureSet(
        # The random end keeps a set from taking the paths of one that was removed.
        id=f"{re.sub(r'[^A-Za-z0-9]+', '-', model.name)[:60]}-{secrets.token_hex(4)}",
        model=model,
        grid=grid,
        layers=layers,
        features=features,
        chunk_frames=chunk_frames,
        shard_frames=chunk_frames * _CHUNKS_PER_SHARD,
        **settings,
    )


def group_path(feature_set: FeatureSet) -> str:
    return f"{HIERARCHY}/{feature_set.id}"


def array_path(feature_set: FeatureSet) -> str:
    return f"{group_path(feature_set)}/hidden"


def shard_name(position: int) -> str:
    return f"c.{position}.0.0"


def shard_path(feature_set: FeatureSet, position: int) -> str:
    return f"{array_path(feature_set)}/{shard_name(position)}"


def seal_offset(feature_set: FeatureSet, shard_bytes: int) -> int:
    """Where the bytes lie that tell one shard from another: its last chunk's checksum."""
    chunks = feature_set.shard_frames // feature_set.chunk_frames
    return max(0, shard_bytes - chunks * _INDEX_ENTRY_BYTES - _CHECKSUM_BYTES - SEAL_BYTES)


def array_metadata(feature_set: FeatureSet, shards: int) -> dict[str, Any]:
    """The `zarr.json` of a `hidden` array with room for this many shards."""
    frame = [len(feature_set.layers), feature_set.features]
    checked = [{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "crc32c"}]
    sharding = {
        "chunk_shape": [feature_set.chunk_frames, *frame],
        "codecs": checked,
        "index_codecs": checked,
        "index_location": "end",
    }
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": [shards * feature_set.shard_frames, *frame],
        "dimension_names": ["frame", "layer", "feature"],
        "data_type": feature_set.precision,
        "fill_value": "NaN",
        "chunk_grid": {
            "name": "regular",
            "configuration": {"chunk_shape": [feature_set.shard_frames, *frame]},
        },
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "codecs": [{"name": "sharding_indexed", "configuration": sharding}],
    }
