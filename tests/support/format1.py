"""What tests/data/format1 holds, and how it was written.

That store stands for those that users have, so it is never written again.
"""

import hashlib
from pathlib import Path

import numpy as np
import polars as pl

from embstore.schemas.tables import SOURCES
from embstore.store.maintain.removal import remove
from tests.support.stores import WAV2VEC2_GRID, annotate, use_small_parcels, write_store

ROOT = Path(__file__).parent.parent / "data" / "format1"

_WORDS = ["test:T EH1 S T", "hand:HH AE1 N"] * 2
TABLES = vars(annotate([("ann", _WORDS), ("bob", _WORDS), ("cy", _WORDS), ("ann", _WORDS)]))
"""bob, who said u0001, was removed."""
FRAMES = 51
CLIP, CLIP_FRAMES = "3520:5440:0:6", 6
"""The /st/ of each utterance's first word, padded to 2,000 samples."""

SETS = {
    "plain": ((0, 2), 3, {}),
    "small": ((1,), 40, {"precision": "int8"}),
    "packed": (("conv6",), 4, {"compress": True}),
    "plain:clips2000": ((1,), 3, {"context": "clip", "padded_to": 2000}),
    "gappy": ((0,), 2, {"has_gaps": True}),
}


def values(model, utterance):
    """(frame, layer, feature), in numbers that float16 holds exactly."""
    layers, features, settings = SETS[model]
    frames = CLIP_FRAMES if "context" in settings else FRAMES
    frame, layer, feature = np.indices((frames, len(layers), features))
    states = ((37 * frame + 101 * layer + 59 * feature + 13 * int(utterance[1:])) % 257 - 128) / 16
    return np.where(settings.get("has_gaps", False) & (frame % 7 == feature), np.nan, states)


def write(root, monkeypatch):
    use_small_parcels(monkeypatch)
    rows = []
    for name in TABLES["utterances"]["utterance"]:
        digest = hashlib.sha256(name.encode()).hexdigest()[:32]
        rows.append((name, "0" * 32, digest, digest, digest, f"{digest}:0:16640"))
    tables = TABLES | {"sources": pl.DataFrame(rows, SOURCES, orient="row")}
    for model, (layers, _, settings) in SETS.items():
        states = {name: values(model, name) for name, *_ in rows}
        clip = CLIP if "context" in settings else None
        write_store(root, tables, states, model, WAV2VEC2_GRID, layers, clip=clip, **settings)
    remove(root, speakers=["bob"])
    (root / "writer.lock").unlink()
