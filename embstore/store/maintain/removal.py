"""Taking a model or a speaker out of a store, and off the disk."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from embstore.schemas.errors import InputError, listing
from embstore.schemas.manifest import FeatureSet
from embstore.schemas.tables import among
from embstore.store.format.layout import shards_of
from embstore.store.maintain.holdings import current_sheets, holdings, known_corpora
from embstore.store.maintain.withdrawing import withdraw
from embstore.store.read.array import runs
from embstore.store.read.reader import Store
from embstore.store.write.staging import StagedParcel, Stager
from embstore.store.write.sweep import sweep_shards, sweep_tables, sweep_uncommitted
from embstore.store.write.writer import Writer, open_writer, private_folder

_REWRITE_BYTES = 2**30
"""About how much is copied between commits, and so the free space that a removal needs."""


@dataclass(frozen=True)
class Removed:
    models: list[str]
    utterances: int
    bytes: int
    """The disk space that the features took."""


def remove(root: Path, *, models: Sequence[str] = (), speakers: Sequence[str] = ()) -> Removed:
    """Delete models, speakers and whatever is superseded. If it is cut short, run it again."""
    with open_writer(root, create=False) as writer:
        before = writer.store
        sets = [each for model in models for each in _with_variants(before, model)]
        dropped = {each.id for each in sets}
        # Models go last, since a command that names one cannot be run again once it is gone.
        if speakers:
            withdraw(writer, speakers)
            _reclaim(writer, but=dropped)
        elif "sources" in before.manifest.tables:  # Format 1 kept sheets whole, and for ever.
            corpora = known_corpora(before)
            writer.put_catalog(corpora, current_sheets(before, holdings(before), corpora))
        writer.drop_sets(dropped)
        _reclaim(writer)
        old, new = before.manifest, writer.manifest
    return Removed(
        list(dict.fromkeys(each.name for each in sets)),
        old.rows("utterances") - new.rows("utterances"),
        old.bytes_of_shards - new.bytes_of_shards,
    )


def _with_variants(store: Store, model: str) -> list[FeatureSet]:
    """A model's feature sets, with those of its untrained twin, clips and earlier weights."""

    def family(name: str) -> list[FeatureSet]:
        return [
            each
            for each in store.manifest.sets
            if name in (each.name, each.model.name) or each.model.name.startswith(f"{name}:")
        ]

    try:
        return family(model) or family(store.sets(model)[0].name)
    except InputError:
        names = dict.fromkeys(each.name for each in store.manifest.sets)
        raise InputError(
            f'The store has no model "{model}". It has {listing(names, 20)}.'
        ) from None


def _reclaim(writer: Writer, but: Collection[str] = ()) -> None:
    """Commit, and delete what nothing refers to. The sets in `but` are about to go whole."""
    writer.commit()
    sweep_uncommitted(writer.root, writer.manifest)
    sweep_tables(writer.root, writer.manifest)
    for feature_set in writer.manifest.sets:
        if feature_set.id not in but:
            _compact(writer, feature_set)


def _compact(writer: Writer, feature_set: FeatureSet) -> None:
    """Delete the shards that hold removed rows. Their other rows are first copied to new ones."""
    store = writer.store
    sweep_shards(writer.root, store, feature_set)
    index, shards = store.index(feature_set), store.shards(feature_set)
    chains = _chains_with_dead_rows(feature_set, index, shards)
    for some in runs(chains["live"].to_numpy() * feature_set.frame_bytes, _REWRITE_BYTES):
        positions = chains["position"][some].explode()
        moves = (pl.col("offset") // feature_set.shard_frames).is_in(positions.implode())
        copy = _copy(writer, store, feature_set, index.filter(moves))
        now, latest = writer.store, writer.feature_set(feature_set.id)
        staying = now.shards(latest).filter(~among("position", positions))
        writer.keep(feature_set.id, now.index(latest).filter(~moves), staying)
        writer.publish(feature_set.id, [copy])
        writer.commit()
        sweep_shards(writer.root, writer.store, writer.feature_set(feature_set.id))
        sweep_tables(writer.root, writer.manifest)


def _chains_with_dead_rows(
    feature_set: FeatureSet, index: pl.DataFrame, shards: pl.DataFrame
) -> pl.DataFrame:
    """Runs of shards that share utterances, and so must move together, if any row is unused.

    Each has the list of its shards' `position`, and the number of `live` frames in them.
    """
    spans = index.unique("offset")
    held = shards_of(feature_set, spans).with_columns(
        starts_here=pl.col("offset") // feature_set.shard_frames == pl.col("position")
    )
    uses = held.group_by("position").agg(
        live=pl.col("frames").filter("starts_here").sum(), continues=~pl.col("starts_here").all()
    )
    return (
        shards.join(uses, on="position", how="left")
        .sort("position")
        .group_by(chain=(~pl.col("continues").fill_null(False)).cum_sum(), maintain_order=True)
        .agg("position", pl.col("live", "frames").sum())
        .filter(pl.col("live") < pl.col("frames"))
    )


def _copy(
    writer: Writer, store: Store, feature_set: FeatureSet, index: pl.DataFrame
) -> StagedParcel:
    """The rows as they are stored, so nothing is rounded again."""
    spans = index.unique("offset").sort("offset")
    starts, counts = spans["offset"].to_numpy(), spans["frames"].to_numpy()
    stager = Stager(private_folder(writer.staging), feature_set)
    for rows in store.array(feature_set).slabs(starts, counts):
        stager.append_rows(rows)
    moved = pl.col("offset").replace_strict(
        starts, np.cumsum(counts) - counts, return_dtype=pl.Int64
    )
    return stager.finish(index.with_columns(moved))
