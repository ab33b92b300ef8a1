"""Stores and annotations that are made up, with no audio or model behind them."""

from itertools import product
from types import SimpleNamespace

import numpy as np
import polars as pl

import embstore
from embstore.schemas.grid import FrameGrid
from embstore.schemas.manifest import Model
from embstore.schemas.tables import INDEX, INTERVALS, UTTERANCES
from embstore.store.format.layout import new_feature_set
from embstore.store.write.staging import Stager
from embstore.store.write.writer import open_writer, private_folder
from tests.support.corpora import align, write_aligned

WAV2VEC2_GRID = FrameGrid(hop=320, first_centre=200, min_samples=400)
WHISPER_GRID = FrameGrid(hop=320, first_centre=0, min_samples=1)


def annotate(sentences):
    """Tables for (speaker, words) pairs, with words as `align` takes them."""
    utterances, rows = [], {"words": [], "phones": []}
    for number, (speaker, words) in enumerate(sentences):
        name, tiers = f"u{number:04}", align(words)
        utterances.append((name, name, speaker, 0.0, tiers["words"][-1][1] + 0.1))
        for tier, intervals in tiers.items():
            rows[tier] += [(name, *interval) for interval in intervals]
    return SimpleNamespace(
        utterances=pl.DataFrame(utterances, UTTERANCES, orient="row"),
        **{tier: pl.DataFrame(rows[tier], INTERVALS, orient="row") for tier in rows},
    )


def write_store(
    root, tables, states, name="made-up", grid=WAV2VEC2_GRID, layers=None, clip=None, **settings
):
    """Add a feature set. `states` maps utterances to (frame, layer, feature) arrays.

    With the key of a `clip`, each array is of that clip of its utterance.
    """
    _, depth, features = next(iter(states.values())).shape
    model = Model(name=name, family="wav2vec2", identity=name, origin=name)
    feature_set = new_feature_set(model, grid, tuple(layers or range(depth)), features, **settings)
    starts = dict(tables["utterances"].select("utterance", "start").rows())
    keys = (
        dict(tables["sources"].select("utterance", "audio").rows()) if "sources" in tables else {}
    )
    heard_from, ending = (int(clip.split(":")[0]), f"#{clip}") if clip else (0, "")
    with open_writer(root) as writer:
        writer.put_tables(tables)
        writer.use_set(feature_set)
        stager, index = Stager(private_folder(writer.staging), feature_set), []
        for utterance, values in states.items():
            first_time = grid.times(round(starts[utterance] * 16_000) + heard_from, 1)[0]
            key = keys.get(utterance, utterance) + ending
            index.append((utterance, stager.frames, len(values), first_time, key))
            stager.append(values.astype(np.float16))
        writer.publish(feature_set.id, [stager.finish(pl.DataFrame(index, INDEX, orient="row"))])
        writer.commit()
    return embstore.open(root)


def random_states(utterances, layers=3, features=8, grid=WAV2VEC2_GRID, seed=0):
    random = np.random.default_rng(seed)
    return {
        name: random.standard_normal(
            (grid.count(round(end * 16_000) - round(start * 16_000)), layers, features)
        ).astype(np.float16)
        for name, start, end in utterances.select("utterance", "start", "end").rows()
    }


def use_small_parcels(monkeypatch):
    """So that seconds of audio make many commits, and utterances run from shard to shard."""
    monkeypatch.setattr("embstore.store.format.layout._BLOCKS_PER_SHARD", 2)
    monkeypatch.setattr("embstore.store.maintain.removal._REWRITE_BYTES", 2**14)
    monkeypatch.setattr("embstore.ingest.execute.parcels._PARCEL_SECONDS", {"cpu": 3})


SPEAKERS = ("annika", "bartholomew", "cordelia")


def write_speakers(corpus, takes=4):
    """Utterances such as annika_0, each with a cluster and a word that only its speaker says."""
    for seed, (speaker, take) in enumerate(product(SPEAKERS, range(takes))):
        tiers = align(["test:T EH1 S T", f"{speaker}ism:IH1 Z"])
        write_aligned(corpus / speaker / f"{speaker}_{take}.wav", 0.7 + seed / 50, tiers, seed)
    return corpus


def contents(store):
    """Every stored utterance's values as bytes, by model and utterance."""
    found = {}
    for feature_set in store.manifest.sets:
        if feature_set.context == "utterance" and feature_set.utterances:
            index = store.index(feature_set)
            pooled = store.pool(
                feature_set.name, index.select("utterance"), "utterance", statistic="frames"
            )
            rows = zip(index["utterance"], index["frames"], pooled.values, strict=True)
            found |= {(feature_set.name, name): row[:, :n].tobytes() for name, n, row in rows}
    return found


def every_byte(root):
    """Of every name and file, in the manifest or not, with the tables unpacked."""
    paths = list(root.rglob("*"))
    tables = (pl.read_parquet(path).write_csv().encode() for path in root.glob("tables/*"))
    files = (path.read_bytes() for path in paths if path.is_file())
    return b"\n".join([*files, *tables, *(bytes(path.relative_to(root)) for path in paths)])


def flip_a_bit(path, position=100):
    data = bytearray(path.read_bytes())
    data[position] ^= 1
    path.write_bytes(data)


DAMAGE = {
    "deleted": lambda path: path.unlink(),
    "emptied": lambda path: path.write_bytes(b""),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-10]),
    "bit-flipped": flip_a_bit,
}
