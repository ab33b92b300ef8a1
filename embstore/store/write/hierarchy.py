"""The Zarr metadata. embstore reads by the manifest, and keeps this for other readers."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from embstore.schemas.layers import layer_number
from embstore.schemas.manifest import FeatureSet
from embstore.store.format import layout
from embstore.store.write.durable import sync, write_atomically

_GROUP = {"zarr_format": 3, "node_type": "group", "attributes": {}}


def create_group(root: Path, feature_set: FeatureSet) -> None:
    """Or mend it. Shards are left as they are."""
    group = root / layout.group_path(feature_set)
    for folder in (group / "layer", root / layout.array_path(feature_set)):
        folder.mkdir(parents=True, exist_ok=True)
    for path, data in fixed_files(feature_set).items():
        write_atomically(root / path, data)
    resize(root, feature_set, feature_set.next_position)
    sync(group.parent)


def resize(root: Path, feature_set: FeatureSet, shards: int) -> None:
    """This also flushes the array's folder, and so the moves of shards into it."""
    for path, data in growing_files(feature_set, shards).items():
        write_atomically(root / path, data)


def growing_files(feature_set: FeatureSet, shards: int) -> dict[str, bytes]:
    path, array = layout.array_path(feature_set), layout.array_metadata(feature_set, shards)
    # With its members named in it, a group opens where there is no listing, as over HTTP.
    members = {Path(path).name: array, "layer": _layer_metadata(feature_set)}
    consolidated = {"kind": "inline", "must_understand": False, "metadata": members}
    group = _GROUP | {"consolidated_metadata": consolidated}
    return {
        f"{path}/zarr.json": _json(array),
        f"{layout.group_path(feature_set)}/zarr.json": _json(group),
    }


def fixed_files(feature_set: FeatureSet) -> dict[str, bytes]:
    numbers = np.array([layer_number(layer) for layer in feature_set.layers], "<i4")
    layer = f"{layout.group_path(feature_set)}/layer"
    return {
        f"{layout.HIERARCHY}/zarr.json": _json(_GROUP),
        f"{layer}/zarr.json": _json(_layer_metadata(feature_set)),
        f"{layer}/c.0": numbers.tobytes(),
    }


def _layer_metadata(feature_set: FeatureSet) -> dict[str, Any]:
    shape = [len(feature_set.layers)]
    return layout.zarr_array(shape, shape, ["layer"], "int32", -1, [layout.BYTES])


def _json(document: dict[str, Any]) -> bytes:
    return json.dumps(document, indent=1).encode()
