"""The units of work: utterances are cut into pieces, and packed into batches and parcels."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from embstore.ingest.audio import Wave, length_at, read_span
from embstore.ingest.encoders.encoder import Encoder
from embstore.ingest.fingerprints import stamp
from embstore.ingest.runs import packed
from embstore.schemas.errors import InputError
from embstore.schemas.grid import SAMPLE_RATE
from embstore.schemas.manifest import FeatureSet

_CONTEXT_SHARE = 15
"""A piece of a long utterance hears 1/15 of the encoder's span, 2 s, beyond each of its cuts."""

# Seconds of encoder input for a model of base size. A parcel is what a crash can lose.
_BATCH_SECONDS = {"cpu": 20, "cuda": 240}
_PARCEL_SECONDS = {"cpu": 400, "cuda": 12_000}
_MOST_PADDED = 1.18
"""A GPU pads a batch to its longest piece. This bounds that size over the real one."""
_BASE_SIZE = 12 * 768**2
_PARCEL_BYTES = 2**30


@dataclass(frozen=True, slots=True)
class Stretch:
    """An utterance or a clip to encode. `start` and `stop` are samples of the recording."""

    utterance: str
    audio: str
    path: str
    channel: int | None
    stamp: str
    start: int
    stop: int
    samples: int
    """Its length with any zeros that are added."""
    first: int
    count: int
    """`count` of its frames are stored, from the `first`."""


@dataclass(frozen=True, slots=True)
class Piece:
    """What the encoder hears at once, and the frames of that which are stored."""

    stretch: Stretch
    start: int
    stop: int
    kept: slice
    rate: int = SAMPLE_RATE

    @property
    def samples(self) -> int:
        return self.stop - self.start

    @property
    def frames(self) -> int:
        return int(self.kept.stop - self.kept.start)

    def decode(self) -> Wave | InputError:
        """The failure is returned, so that it does not stop the pieces around it."""
        path = Path(self.stretch.path)
        try:
            stop = min(self.stop, self.stretch.stop)
            wave = read_span(path, self.start, stop, self.stretch.channel, self.rate)
            if stamp(path) != self.stretch.stamp:
                return InputError(f"{path.name} changed during the ingest. Run it again.")
        except InputError as error:
            return error
        return np.pad(wave, (0, length_at(self.rate, self.samples) - len(wave)))


Batch = list[Piece]
Parcel = list[Batch]
"""One repeatable unit. It has all the pieces of its utterances, in the order of their rows."""


def plan_parcels(
    todo: pl.DataFrame, encoder: Encoder, feature_set: FeatureSet, device_type: str
) -> list[Parcel]:
    """Parcels keep a speaker and a recording together, and are sorted by length inside."""
    size = encoder.depth * encoder.features**2 / _BASE_SIZE
    batch_cost = _BATCH_SECONDS[device_type] * SAMPLE_RATE
    parcel_cost = _PARCEL_SECONDS[device_type] * SAMPLE_RATE / max(1, size)
    parcel_frames = _PARCEL_BYTES / feature_set.frame_bytes

    def share_of_parcel(pieces: list[Piece]) -> float:
        return sum(
            max(encoder.cost(piece.samples) / parcel_cost, piece.frames / parcel_frames)
            for piece in pieces
        )

    rows = todo.sort("speaker", "recording", "start").select(Stretch.__slots__).iter_rows()
    parcels = []
    for group in packed((cut(Stretch(*row), encoder) for row in rows), share_of_parcel):
        group.sort(key=lambda pieces: -pieces[0].stretch.samples)
        pieces = (piece for each in group for piece in each)
        batches = (
            packed(pieces, lambda piece: encoder.cost(piece.samples) / batch_cost)
            if device_type == "cpu"
            else _padded_batches(pieces, encoder, batch_cost)
        )
        parcels.append(list(batches))
    return parcels


def _padded_batches(pieces: Iterable[Piece], encoder: Encoder, budget: int) -> Iterator[Batch]:
    """Runs of pieces that are within the budget when padded, and need little padding."""
    batch: Batch = []
    real = longest = 0
    for piece in pieces:
        cost = encoder.cost(encoder.grid.count(piece.samples) * encoder.grid.hop)
        padded = (len(batch) + 1) * max(longest, cost)
        if batch and padded > min(budget, _MOST_PADDED * (real + cost)):
            yield batch
            batch, real, longest = [], 0, 0
        batch.append(piece)
        real, longest = real + cost, max(longest, cost)
    yield batch


def cut(stretch: Stretch, encoder: Encoder) -> list[Piece]:
    """One piece if the encoder can hear it whole, else even pieces on the utterance's grid."""
    grid, last = encoder.grid, stretch.start + stretch.samples
    if stretch.samples <= encoder.max_samples:
        kept = slice(stretch.first, stretch.first + stretch.count)
        return [Piece(stretch, stretch.start, last, kept, encoder.rate)]
    frames = grid.count(stretch.samples)
    span = max(grid.min_samples, grid.hop)
    heard = (encoder.max_samples - span) // grid.hop
    context = (encoder.max_samples // grid.hop) // _CONTEXT_SHARE
    count = -(-frames // (heard - 2 * context))
    pieces = []
    for first, stop in pairwise(frames * number // count for number in range(count + 1)):
        lead = max(0, first - context)
        end = min(last, stretch.start + (stop + context - 1) * grid.hop + span)
        kept = slice(
            max(first, stretch.first) - lead, min(stop, stretch.first + stretch.count) - lead
        )
        if kept.start < kept.stop:
            pieces.append(Piece(stretch, stretch.start + lead * grid.hop, end, kept, encoder.rate))
    return pieces
