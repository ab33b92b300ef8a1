"""One pass over the store, which keeps of each window what the poolings need."""

import hashlib
import threading
import weakref
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import IO

import numpy as np
import torch
from torch import Tensor

from embstore.compute.lanes import lane_count, lanes
from embstore.compute.threads import map_ahead
from embstore.compute.transfers import to_device
from embstore.probes.estimators.attentive.batch import Batch, global_context
from embstore.probes.recipes.learned_pooling import LONGEST_STEP, Reduction, middle_of, step_frames
from embstore.schemas.errors import InputError
from embstore.schemas.grid import Integers
from embstore.schemas.layers import Layer
from embstore.store.format.precision import decode
from embstore.store.read.array import runs
from embstore.store.read.views import Selection

MEMORY_BYTES = 2**30
"""Sequences beyond this go to a file, which the system caches as far as it has room."""

_SLAB_BYTES = 8 * 2**20
_Piece = dict[Reduction, Tensor]


class Sequences:
    """A float16 (position, feature) sequence for each token, on a device or in a file."""

    def __init__(
        self, lengths: Integers, features: int, device: torch.device, file: IO[bytes] | None = None
    ) -> None:
        self.lengths, self.features, self.device = lengths, features, device
        self.context = torch.empty(len(lengths), 2 * features, device=device)
        self._starts: list[int] = (np.cumsum(lengths) - lengths).tolist()
        rows = 0 if file else int(lengths.sum())
        self._values = torch.empty(rows, features, dtype=torch.float16, device=device)
        self._file, self._seeking = file, threading.Lock()
        if file:
            weakref.finalize(self, file.close)
        self._digests = [b""] * len(lengths)

    def __setitem__(self, token: int, sequence: Tensor) -> None:
        values, start = sequence.half().contiguous(), self._starts[token]
        self.context[token] = to_device(global_context(values.float()), self.device)
        self._digests[token] = hashlib.sha256(values.numpy().data).digest()
        if self._file is None:
            self._values[start : start + len(values)] = to_device(values, self.device)
        else:
            self._file.seek(2 * self.features * start)
            self._file.write(values.numpy().data)

    def __getitem__(self, token: int) -> Tensor:
        start, length = self._starts[token], int(self.lengths[token])
        if self._file is None:
            return self._values[start : start + length]
        values = np.empty((length, self.features), np.float16)
        with self._seeking:
            self._file.seek(2 * self.features * start)
            self._file.readinto(values.data)  # type: ignore[attr-defined]
        return torch.from_numpy(values)

    def digest(self, tokens: Integers) -> bytes:
        return hashlib.sha256(b"".join(self._digests[token] for token in tokens)).digest()

    def batches(self, tokens: Integers, size: int) -> Iterator[tuple[Integers, Batch]]:
        """Places in `tokens`, and their batch. Only the order within a batch is changed."""
        for first in range(0, len(tokens), size):
            places = first + np.argsort(self.lengths[tokens[first : first + size]], kind="stable")
            context = self.context[to_device(tokens[places], self.device)]
            yield places, Batch.of([self[token] for token in tokens[places].tolist()], context)


@dataclass(frozen=True)
class Excerpt:
    """Some tokens' sequences. The digest names them, since places depend on what else was read."""

    read: Callable[[], Sequences] = field(compare=False)
    tokens: Integers = field(compare=False)
    digest: bytes = b""


def read_sequences(
    selection: Selection,
    reductions: Collection[Reduction],
    device: torch.device,
    scratch: Path | None = None,
) -> dict[Reduction, Sequences]:
    """What does not fit in memory lies in `scratch`, in files that go with the process."""
    _require_poolable(selection)
    placement = selection.placements[0]
    features, room = placement.array.feature_set.features, _room(device)
    lengths = {
        each: lengths_of(each, placement.frames.count, len(selection.layers)) for each in reductions
    }
    kept: dict[Reduction, Sequences] = {}
    scratch = scratch or Path(gettempdir())
    try:
        scratch.mkdir(parents=True, exist_ok=True)
        for name in sorted(lengths, key=lambda each: (lengths[each].sum(), each)):
            room -= 2 * features * int(lengths[name].sum())
            file = TemporaryFile(dir=scratch) if room < 0 else None  # noqa: SIM115
            kept[name] = Sequences(lengths[name], features, device, file)
        for token, pieces in groupby(_pieces(selection, reductions), itemgetter(0)):
            whole = _joined([piece for _, piece in pieces], int(placement.frames.count[token]))
            for name, sequences in kept.items():
                sequences[token] = whole[name]
    except OSError as error:
        size = 2e-9 * features * sum(each.sum() for each in lengths.values())
        raise InputError(
            f"The sequences to pool need up to {size:.1f} GB in {scratch}: {error.strerror}. "
            "Choose a folder on another disk with --out."
        ) from error
    if device.type == "cuda":
        torch.cuda.synchronize(device)  # Each lane has a stream of its own.
    return kept


def _require_poolable(selection: Selection) -> None:
    sets = [placement.array.feature_set for placement in selection.placements]
    if any(each.has_gaps for each in sets):
        raise InputError(
            f"{selection.model} is undefined in some frames, so a pooling cannot be learned on it. "
            "Choose another model."
        )
    if len({each.grid for each in sets}) > 1:
        raise InputError(
            f"These layers of {selection.model} have frames at different times, so they cannot be "
            "pooled together. Choose one convolution, or transformer layers only."
        )


def _room(device: torch.device) -> int:
    return torch.cuda.mem_get_info(device)[0] // 2 if device.type == "cuda" else MEMORY_BYTES


def lengths_of(reduction: Reduction, frames: Integers, layers: int) -> Integers:
    if reduction in ("frames", "middle frames"):
        return frames
    if reduction == "steps":
        return np.array([-(-count // step_frames(count)) * layers for count in frames.tolist()])
    return np.full_like(frames, layers if reduction == "layers" else 1)


def _pieces(
    selection: Selection, reductions: Collection[Reduction]
) -> Iterator[tuple[int, _Piece]]:
    """In storage order, and in several pieces for a window that is longer than a slab."""
    placement = selection.placements[0]
    frame_bytes = sum(each.array.frame_bytes for each in selection.placements)
    slab = LONGEST_STEP * max(1, _SLAB_BYTES // (frame_bytes * LONGEST_STEP))
    counts = placement.frames.count.tolist()
    spans = np.array(
        [
            (token, first, min(slab, counts[token] - first))
            for token in np.argsort(placement.starts, kind="stable").tolist()
            for first in range(0, counts[token], slab)
        ]
    )
    cpu = torch.device("cpu")
    slabs = (spans[run] for run in runs(spans[:, 2], slab))
    with lanes(cpu) as pool:
        read = partial(_read_slab, selection, reductions)
        for pieces in map_ahead(pool, read, slabs, 2 * lane_count(cpu)):
            yield from pieces


def _read_slab(
    selection: Selection, reductions: Collection[Reduction], spans: Integers
) -> list[tuple[int, _Piece]]:
    tokens, firsts, counts = spans.T
    columns: dict[Layer, Tensor] = {}
    for placement in selection.placements:
        stored = placement.array.read(placement.starts[tokens] + firsts, counts)
        # float16 is left for torch to widen, which it does faster.
        rows = torch.from_numpy(
            stored if stored.dtype == np.float16 else decode(placement.array.feature_set, stored)
        )
        columns |= dict(zip(placement.layers, rows.unbind(1), strict=True))
    states = torch.stack([columns[layer] for layer in selection.layers], dim=1)
    whole = selection.placements[0].frames.count
    return [
        (token, _reduced(piece.float(), reductions, step_frames(whole[token])))
        for token, piece in zip(tokens.tolist(), states.split(counts.tolist()), strict=True)
    ]


def _reduced(states: Tensor, reductions: Collection[Reduction], step: int) -> _Piece:
    """From (frame, layer, feature). "layers" is a sum so far."""
    piece: _Piece = {"layers": states.sum(dim=0)}
    if "frames" in reductions:
        piece["frames"] = states.mean(dim=1)
    if "middle frames" in reductions:
        piece["middle frames"] = states[:, middle_of(range(states.shape[1]))].clone()
    if "steps" in reductions:
        piece["steps"] = torch.cat([each.mean(dim=0) for each in states.split(step)])
    return piece


def _joined(pieces: Sequence[_Piece], frames: int) -> _Piece:
    whole = {name: torch.cat([piece[name] for piece in pieces]) for name in pieces[0]}
    layers = whole["layers"].unflatten(0, (len(pieces), -1)).sum(dim=0) / frames
    middle = layers[middle_of(range(len(layers)))]
    return whole | {"layers": layers, "mean": layers.mean(dim=0)[None], "middle": middle[None]}
