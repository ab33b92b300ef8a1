"""Where the frames of each token's window lie in a model's feature sets."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from embstore.schemas.errors import InputError, counted, listing
from embstore.schemas.grid import Integers
from embstore.schemas.layers import Layer, format_layers
from embstore.schemas.manifest import FeatureSet
from embstore.schemas.tables import among
from embstore.schemas.window import Frames, Window
from embstore.store.format.clips import find_clips, split_key
from embstore.store.read.array import HiddenArray
from embstore.store.read.snapshot import Snapshot


@dataclass(frozen=True)
class Placement:
    """Some layers of one feature set, and the rows of it that each token takes."""

    array: HiddenArray
    layers: list[Layer]
    frames: Frames
    starts: Integers


def find_placements(
    store: Snapshot, model: str, layers: Sequence[Layer], spans: pl.DataFrame, window: Window
) -> list[Placement]:
    """`spans` is as `locate` gives it."""
    sets, stored = store.sets(model), store.layers(model)
    if absent := set(layers) - set(stored):
        raise InputError(
            f"The store has layers {format_layers(stored)} of {model}, and not "
            f"{format_layers(absent)}. If the model has them, add them with: "
            f"{_command(store, sets[0], layers, window)}"
        )
    if len(groups := store.layer_groups(model, layers)) > 1:
        raise InputError(
            f"These layers of {model} differ in width, so they do not fit one array. "
            f"Ask for each of these alone: {'; '.join(map(format_layers, groups))}."
        )
    placements = []
    for feature_set in sets:
        if wanted := [layer for layer in layers if layer in feature_set.layers]:
            keys, frames = spans.select("utterance"), None
            index = store.index(feature_set).filter(among("utterance", keys["utterance"].unique()))
            if feature_set.context != "utterance":
                clips = find_clips(feature_set, spans, window)
                index, frames = split_key(index), clips.frames
                keys = keys.with_columns(clips.table["clip"])
            rows = keys.join(index, on=keys.columns, how="left", maintain_order="left")
            if rows["offset"].has_nulls():
                command = _command(store, feature_set, layers, window)
                raise _not_encoded(store, feature_set, rows, command)
            frames = frames or window.select(
                spans["start"].to_numpy(),
                spans["end"].to_numpy(),
                rows["frames"].to_numpy(),
                feature_set.grid,
            )
            columns = [feature_set.layers.index(layer) for layer in wanted]
            array = store.array(feature_set).with_columns(columns)
            placements.append(
                Placement(array, wanted, frames, rows["offset"].to_numpy() + frames.first)
            )
    return placements


def _not_encoded(
    store: Snapshot, feature_set: FeatureSet, rows: pl.DataFrame, command: str
) -> InputError:
    missing = rows.filter(pl.col("offset").is_null())["utterance"].unique(maintain_order=True)
    failed = store.failures.filter(model=feature_set.name, item=missing[0])
    cause = "".join(f" {item} failed: {why}" for item, _, why in failed.rows())
    what = "features for" if feature_set.context == "utterance" else "clips of this window in"
    return InputError(
        f"{feature_set.name} has no {what} {counted(len(missing), 'utterance')}: "
        f"{listing(missing)}.{cause}\nEncode what is missing with: {command}"
    )


def _command(
    store: Snapshot, feature_set: FeatureSet, layers: Sequence[Layer], window: Window
) -> str:
    options = ["--model", feature_set.model.request, "--layers", format_layers(layers)]
    if feature_set.context != "utterance":
        options += ["--tokens", "TOKENS", "--window", window.text]
    return store.command("ingest", "CORPUS", *options)
