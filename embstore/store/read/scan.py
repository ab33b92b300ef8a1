"""Frames in batches, without padding. See docs/frames.md."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from embstore.schemas.errors import InputError
from embstore.schemas.grid import SAMPLE_RATE, Integers
from embstore.schemas.layers import Layer
from embstore.schemas.window import Window
from embstore.store.format.clips import find_clips
from embstore.store.format.statistics import Floats
from embstore.store.read.array import cut, read_ahead, rows_of, runs
from embstore.store.read.placement import Placement
from embstore.store.read.sources import FrameRows, Layered

_BATCH_BYTES = 16 * 2**20


class Batch(NamedTuple):
    """Each field has an entry for each frame."""

    values: Floats
    """(frame, layer, feature)."""
    row: Integers
    """Its token's place in the table."""
    token: NDArray[np.object_]
    utterance: NDArray[np.object_]
    time: NDArray[np.float64]
    """Its centre, in seconds on the recording's clock."""
    frame: Integers
    """Its place in its token's window."""


@dataclass(frozen=True, eq=False, repr=False)
class Scan:
    """Batches in storage order, to loop over or to take by number. Each is read when asked for."""

    layers: list[Layer]
    tokens: NDArray[np.object_]
    """In the table's order, as are `utterances` and `counts`."""
    utterances: NDArray[np.object_]
    counts: Integers
    """The number of frames in each window."""
    _placements: Sequence[Placement]
    _first_centres: NDArray[np.float64]
    """In samples."""
    _pieces: Integers
    """Of windows: their rows in the table, the frames before them, and their lengths."""
    _batches: list[slice]

    @classmethod
    def of(
        cls,
        placements: Sequence[Placement],
        spans: pl.DataFrame,
        window: Window,
        layers: list[Layer],
        batch_frames: int | None,
    ) -> Self:
        lead = placements[0]
        feature_set, counts = lead.array.feature_set, lead.frames.count
        if batch_frames is None:
            batch_frames = max(1, _BATCH_BYTES // (4 * len(layers) * feature_set.features))
        if batch_frames < 1:
            raise InputError(f"A batch needs at least one frame, not {batch_frames}.")
        origins, firsts = spans["origin"].to_numpy(), lead.frames.first
        if feature_set.context != "utterance":
            clips = find_clips(feature_set, spans, window).table
            origins, firsts = (
                origins + clips["start"].to_numpy(),
                firsts + clips["first"].to_numpy(),
            )
        centres = origins + feature_set.grid.first_centre + feature_set.grid.hop * firsts
        order = np.argsort(lead.starts, kind="stable")
        owners, skipped, lengths = cut(0 * counts, counts[order], batch_frames)
        pieces = np.stack([order[owners], skipped, lengths])
        tokens, utterances = (spans[name].to_numpy() for name in ("token", "utterance"))
        batches = runs(lengths, batch_frames)
        return cls(layers, tokens, utterances, counts, placements, centres, pieces, batches)

    @property
    def shape(self) -> tuple[int, int, int]:
        """Of all batches' values, end to end."""
        features = self._placements[0].array.feature_set.features
        return int(self.counts.sum()), len(self.layers), features

    def __repr__(self) -> str:
        return f"<Scan of (frame, layer, feature) {self.shape}, in {len(self)} batches>"

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[Batch]:
        files = self._placements[0].array.files
        return read_ahead(self.__getitem__, range(len(self)), files.READS_AT_ONCE)

    def __getitem__(self, number: int) -> Batch:
        rows, skipped, lengths = self._pieces[:, self._batches[number]]
        row, frame = rows.repeat(lengths), rows_of(skipped, lengths)
        parts = [FrameRows(each.array, each.starts[row] + frame) for each in self._placements]
        values = Layered.of(parts, self._placements, self.layers).compute()
        hop = self._placements[0].array.feature_set.grid.hop
        time = (self._first_centres[row] + hop * frame) / SAMPLE_RATE
        return Batch(values, row, self.tokens[row], self.utterances[row], time, frame)
