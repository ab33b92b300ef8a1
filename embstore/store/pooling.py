"""Means over spans of rows, read in storage order and reduced inside Dask tasks."""

from itertools import pairwise
from typing import cast

import dask.array as da
import numpy as np
from dask.delayed import delayed
from dask.system import CPU_COUNT
from numpy.typing import NDArray

from embstore.schemas.grid import Integers
from embstore.store.array import HiddenArray

_SLAB_BYTES = 16 * 2**20
"""How much a task reads at a time, which bounds its memory however long a window is."""
_TASK_BYTES = 256 * 2**20
"""How much a task reads in all, unless a single window is longer."""


def lazy_means(
    array: HiddenArray, columns: list[int], starts: Integers, counts: Integers
) -> da.Array:
    """The mean of each span as (span, layer, feature), in the order given."""
    frame = (len(columns), array.feature_set.features)
    if not len(starts):
        return cast(da.Array, da.empty((0, *frame), dtype=np.float32))
    order = np.argsort(starts, kind="stable")
    starts, counts = starts[order], counts[order]
    sizes = counts * array.feature_set.frame_bytes
    task_bytes = int(np.clip(sizes.sum() // CPU_COUNT + 1, _SLAB_BYTES, _TASK_BYTES))
    blocks = []
    for spans in _runs(sizes, task_bytes):
        narrowed = array.narrowed(starts[spans], counts[spans])
        task = delayed(_means)(narrowed, columns, starts[spans], counts[spans])
        blocks.append(da.from_delayed(task, (len(starts[spans]), *frame), np.float32))
    return cast(da.Array, da.concatenate(blocks)[np.argsort(order)])


def _means(
    array: HiddenArray, columns: list[int], starts: Integers, counts: Integers
) -> NDArray[np.float32]:
    slab = max(1, _SLAB_BYTES // array.feature_set.frame_bytes)
    pieces = [
        (span, first, min(slab, start + count - first))
        for span, (start, count) in enumerate(zip(starts.tolist(), counts.tolist(), strict=True))
        for first in range(start, start + count, slab)
    ]
    owners, firsts, lengths = np.array(pieces).T
    sums = np.zeros((len(starts), len(columns), array.feature_set.features), np.float32)
    has_gaps = array.feature_set.has_gaps
    defined = np.zeros_like(sums) if has_gaps else counts[:, None, None].astype(np.float32)
    for run in _runs(lengths, slab):
        rows = array.read(firsts[run], lengths[run])
        for span, piece in zip(owners[run], np.split(rows, lengths[run].cumsum()), strict=False):
            values = piece[:, columns]
            if has_gaps:
                defined[span] += (~np.isnan(values)).sum(axis=0)
                values = np.nan_to_num(values)
            sums[span] += values.sum(axis=0, dtype=np.float32)
    with np.errstate(invalid="ignore"):  # A feature that no frame defines stays undefined.
        sums /= defined
    return sums


def _runs(sizes: Integers, limit: int) -> list[slice]:
    """Cut a sequence into runs whose sizes add up to about the limit."""
    cuts = np.flatnonzero(np.diff((np.cumsum(sizes) - sizes) // limit)) + 1
    return [slice(*edges) for edges in pairwise([0, *cuts.tolist(), len(sizes)])]
