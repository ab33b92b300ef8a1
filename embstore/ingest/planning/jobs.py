"""From what is asked of a model to the feature sets to fill, and what each of them lacks."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import polars as pl

from embstore.ingest.encoders.encoder import Encoder
from embstore.schemas.errors import InputError, listing
from embstore.schemas.grid import SAMPLE_RATE
from embstore.schemas.layers import Layer, convolution, format_layers, sort_layers
from embstore.schemas.manifest import FeatureSet
from embstore.schemas.tables import among
from embstore.schemas.window import Window
from embstore.store.format.clips import find_clips, joined_key
from embstore.store.format.layout import new_feature_set
from embstore.store.format.voices import keyed_by_voice, voices
from embstore.store.read.reader import Store


@dataclass(frozen=True)
class Demand:
    """What is asked of one model."""

    encoder: Encoder
    layers: set[Layer]
    stretches: pl.DataFrame
    """The utterances concerned."""
    windows: list[tuple[pl.DataFrame, Window]] = field(default_factory=list)
    """Tokens as `locate` gives them, which say where clips are."""
    voices: pl.DataFrame | None = None
    """For an encoder that is set by speaker: see `with_voices`."""


@dataclass(frozen=True)
class Job:
    """The utterances or clips that one feature set lacks."""

    encoder: Encoder
    feature_set: FeatureSet
    todo: pl.DataFrame
    too_short: pl.DataFrame
    present: int
    """How many of those asked for it has already."""
    samples: pl.DataFrame | None = None
    """For an encoder that is set by speaker, the utterances by which it judges each `voice`."""

    @cached_property
    def frames(self) -> int:
        return int(self.todo["count"].sum())

    @property
    def seconds(self) -> float:
        return int(self.todo["samples"].sum()) / SAMPLE_RATE

    @property
    def bytes(self) -> int:
        return self.frames * self.feature_set.frame_bytes


def with_voices(demand: Demand, tables: Mapping[str, pl.DataFrame], read: pl.DataFrame) -> Demand:
    """`tables` are the store's after this ingest, and `read` has every stretch that was read."""
    if not demand.encoder.by_speaker:
        return demand
    every = voices(tables["utterances"], tables["sources"])
    spans = read.select("audio", "path", "channel", "start", "stop").unique("audio")
    samples = every.filter("in_sample").join(spans, on="audio", how="left")
    stretches = keyed_by_voice(demand.stretches, every)
    return replace(demand, stretches=stretches, voices=samples.unique(["voice", "audio"]))


def plan_jobs(store: Store, demand: Demand, **storage: Any) -> Iterator[Job]:
    """`storage` has the settings that the user asked for. Stored layers keep their own."""
    # Acoustic features have one layer, whichever are asked of the encoders beside them.
    wanted: set[Layer] = {0} if demand.encoder.model.kind == "acoustic" else demand.layers
    for encoder, layers in _by_grid(demand.encoder, wanted):
        for feature_set in _feature_sets(store, encoder, layers, storage):
            stretches = (
                _utterances(demand, encoder)
                if feature_set.context == "utterance"
                else _clips(demand, feature_set)
            )
            missing = stretches.filter(~among("audio", store.index(feature_set)["audio"]))
            todo, too_short = missing.filter(pl.col("count") > 0), missing.filter(count=0)
            todo = todo.unique("audio", keep="first", maintain_order=True)
            present = stretches.height - missing.height
            yield Job(encoder, feature_set, todo, too_short, present, _samples(demand, todo))


def _samples(demand: Demand, todo: pl.DataFrame) -> pl.DataFrame | None:
    if demand.voices is None:
        return None
    samples = demand.voices.filter(among("voice", todo["voice"]))
    if len(unread := samples.filter(pl.col("path").is_null())["utterance"].sort()):
        raise InputError(
            f"{demand.encoder.model.name} is set for each speaker by their longest utterances, and "
            f"this ingest does not read {listing(unread)}. Give the whole corpus, with --prune if "
            "those are gone."
        )
    return samples


def _by_grid(encoder: Encoder, layers: set[Layer]) -> list[tuple[Encoder, set[Layer]]]:
    offered: list[tuple[Encoder, set[Layer]]] = [
        (each, {convolution(number)}) for number, each in enumerate(encoder.convolutions())
    ]
    offered.append((encoder, set(range(encoder.depth + 1))))
    every = {layer for _, some in offered for layer in some}
    if absent := layers - every:
        raise InputError(
            f"{encoder.model.name} has layers {format_layers(every)}, "
            f"and not {format_layers(absent)}."
        )
    return [(each, some & layers) for each, some in offered if some & layers]


def _feature_sets(
    store: Store, encoder: Encoder, layers: set[Layer], storage: dict[str, Any]
) -> list[FeatureSet]:
    """The stored sets that have any of the layers, and a new one for the rest."""
    model = encoder.model
    sets = [
        each
        for each in store.manifest.sets
        if (each.model.name, each.model.identity) == (model.name, model.identity)
        and layers.intersection(each.layers)
    ]
    rest = sort_layers(layers.difference(*(each.layers for each in sets)))
    asked = new_feature_set(
        model,
        encoder.grid,
        tuple(rest or sort_layers(layers)),
        encoder.features,
        context=encoder.spec.context,
        padded_to=encoder.spec.padded_to,
        has_gaps=encoder.has_gaps,
        feature_names=encoder.feature_names,
        by_speaker=encoder.by_speaker,
        **storage,
    )
    for each in sets:
        _require_as_asked(store, each, asked, storage)
    return [*sets, asked] if rest else sets


def _require_as_asked(
    store: Store, stored: FeatureSet, asked: FeatureSet, storage: dict[str, Any]
) -> None:
    if "precision" in storage and stored.precision != asked.precision:
        state, option = f"in {stored.precision}", f"--precision {asked.precision}"
    elif asked.compressed and not stored.compressed:
        state, option = "uncompressed", "--compress"
    else:
        return
    raise InputError(
        f"The store has layers {format_layers(stored.layers)} of {stored.name} {state}, and "
        f"{option} cannot change that. Leave it out to go on as before. To encode them afresh, "
        f"use another --store, or first run: {store.command('remove', '--model', stored.name)}"
    )


def _utterances(demand: Demand, encoder: Encoder) -> pl.DataFrame:
    samples = (demand.stretches["stop"] - demand.stretches["start"]).to_numpy()
    return demand.stretches.with_columns(
        samples=samples, first=0, count=encoder.grid.counts(samples)
    )


def _clips(demand: Demand, feature_set: FeatureSet) -> pl.DataFrame:
    if not demand.windows:
        raise InputError(
            f"{feature_set.name} encodes clips of tokens. Say which with --for STUDY, "
            "or with --tokens and --window."
        )
    clips = pl.concat(
        find_clips(feature_set, spans, window).table.with_columns(spans["utterance"])
        for spans, window in demand.windows
    ).unique(["utterance", "clip"], maintain_order=True)
    utterances = demand.stretches.drop("stop").rename({"start": "origin"})
    return clips.join(utterances, on="utterance").with_columns(
        joined_key(), pl.col("start", "stop") + pl.col("origin")
    )
