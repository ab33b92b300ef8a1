"""Tokens as points in a plane that keeps its orientation from layer to layer."""

from dataclasses import dataclass, replace
from functools import lru_cache
from threading import Lock

import numpy as np
import polars as pl
from numpy.typing import NDArray

from embstore.api._explore.view import Lasso, Plane
from embstore.inputs.sheets import require_columns
from embstore.inputs.tokens import require_part
from embstore.probes.distances.projection import project
from embstore.schemas.errors import InputError, counted
from embstore.schemas.layers import Layer
from embstore.schemas.tables import among
from embstore.schemas.window import Window
from embstore.store.format.statistics import Floats
from embstore.store.read.placement import find_placements
from embstore.store.read.pooling import Pooling
from embstore.store.read.reader import Store
from embstore.store.read.spans import locate

MOST_CLASSES = 100

_KEPT_MAPS = 64
_FITTED_TOKENS = 10_000
_LEAST_SHRINKAGE = 0.05


@dataclass(frozen=True)
class Map:
    points: Floats
    """(token, 2). NaN for a token that is not on the map."""
    caption: str
    may_turn: bool = True
    """Otherwise each axis has a meaning of its own, and may only be reversed."""


class Maps:
    def __init__(self, store: Store, tokens: pl.DataFrame) -> None:
        self._store, self._tokens = store, tokens
        self._maps: dict[Plane, Map] = {}
        self._pooling = Lock()  # One at a time, which bounds the memory.
        self._last_vectors = lru_cache(1)(self._pool)

    def first_layer(self, model: str) -> Layer:
        """The middle one. Each other layer is turned to fit its neighbour on the way here."""
        layers = self._store.layers(model)
        blocks: list[Layer] = [each for each in layers if isinstance(each, int)]
        return (blocks or layers)[len(blocks or layers) // 2]

    def of(self, plane: Plane) -> Map:
        """The same whatever was seen before, so that an address always gives one picture."""
        if known := self._maps.get(plane):
            return known
        layers = self._store.layers(plane.model)
        if plane.layer not in layers:
            raise InputError(f"The store has no layer {plane.layer} of {plane.model}.")
        here, first = layers.index(plane.layer), layers.index(self.first_layer(plane.model))
        inner = plane.model_copy(update={"layer": layers[here + np.sign(first - here)]})
        neighbour = None if here == first else self.of(inner)
        with self._pooling:
            if not (made := self._maps.get(plane)):
                made = self._maps[plane] = _turned(self._draw(plane), neighbour)
            if len(self._maps) > _KEPT_MAPS:
                del self._maps[next(iter(self._maps))]
        return made

    def vectors(self, plane: Plane) -> Floats:
        """(token, feature). NaN for a token that lacks the window or was not encoded."""
        with self._pooling:
            return self._last_vectors(plane.model_copy(update={"separate": None}))

    def inside(self, lasso: Lasso) -> NDArray[np.bool_]:
        """By the even-odd rule."""
        x, y = self.of(lasso.plane).points.T.copy()
        inside = np.zeros(len(x), bool)
        for (x0, y0), (x1, y1) in zip(lasso.corners, np.roll(lasso.corners, 1, 0), strict=True):
            if y0 != y1:
                inside ^= ((y0 > y) != (y1 > y)) & (x < x0 + (y - y0) * (x1 - x0) / (y1 - y0))
        return inside

    def _draw(self, plane: Plane) -> Map:
        vectors = self._last_vectors(plane.model_copy(update={"separate": None}))
        if plane.separate is not None:
            require_columns(self._tokens, [plane.separate], "The token table")
            return _discriminant(vectors, self._tokens[plane.separate], self._tokens["speaker"])
        points, shares = project(vectors)
        return Map(points, f"First two principal components, {shares.sum():.0%} of the variance")

    def _pool(self, plane: Plane) -> Floats:
        store, window = self._store, Window.parse(plane.window)
        require_part(self._tokens, part := window.part)
        times = [] if part == "utterance" else [f"{part}_start", f"{part}_end"]
        stored = (each for each in store.sets(plane.model) if plane.layer in each.layers)
        tokens = self._tokens.select("token", "utterance", "speaker", *times).with_row_index("row")
        tokens = tokens.drop_nulls(times).filter(
            True, *(among("utterance", store.index(each)["utterance"].unique()) for each in stored)
        )
        if tokens.is_empty():
            raise InputError(f"{plane.model} has no vector of the {part} of any of these tokens.")
        # As store.pool does, but importing xarray and Dask would take longer than the pooling.
        spans = locate(tokens, store.utterances, window)
        (found,) = find_placements(store, plane.model, [plane.layer], spans, window)
        counts = found.frames.count
        pooling = Pooling(found.array, found.starts, counts, "mean", int(counts.max()))
        pooled = pooling.compute()[:, 0]
        if plane.centred:
            whole = tokens.select("speaker").with_row_index().filter(~np.isnan(pooled.sum(axis=1)))
            for rows in whole.group_by("speaker").agg("index")["index"]:
                pooled[rows.to_numpy()] -= pooled[rows.to_numpy()].mean(axis=0, dtype=np.float64)
        if len(pooled) == self._tokens.height:
            return pooled
        vectors = np.full((self._tokens.height, pooled.shape[1]), np.nan, np.float32)
        vectors[tokens["row"].to_numpy()] = pooled
        return vectors


def _discriminant(vectors: Floats, labels: pl.Series, speakers: pl.Series) -> Map:
    """Axes that half of the speakers chose, and the other half's tokens on them."""
    names = speakers.unique().sort()
    if len(names) < 2:
        raise InputError("A discriminant view is shown on held-out speakers, so it needs two.")
    whole = ~np.isnan(vectors.sum(axis=1))
    held_out = speakers.is_in(names.gather_every(2).implode()).to_numpy()
    rows = np.flatnonzero(whole & ~held_out & labels.is_not_null().to_numpy())
    rows = np.random.default_rng(0).permutation(rows)[:_FITTED_TOKENS]
    classes = labels.gather(rows).rank("dense").to_numpy().astype(int) - 1
    sizes = np.bincount(classes)
    if not 2 <= len(sizes) <= MOST_CLASSES:
        raise InputError(
            f'A discriminant view needs 2 to {MOST_CLASSES} classes, and "{labels.name}" has '
            f"{len(sizes):,} among the training speakers. Choose another column."
        )
    seen = vectors[rows].astype(np.float64)
    centre, spread = seen.mean(axis=0), np.where(np.ptp(seen, axis=0), seen.std(axis=0), 1)
    seen = (seen - centre) / spread
    means = np.stack([seen[classes == each].mean(axis=0) for each in range(len(sizes))])
    seen -= means[classes]
    width = seen.shape[1]
    shrinkage = max(_LEAST_SHRINKAGE, width / (width + len(seen)))
    within = (1 - shrinkage) * seen.T @ seen / len(seen) + shrinkage * np.eye(width)
    weighted = means.T * np.sqrt(sizes)
    towards = np.linalg.solve(within, weighted)
    ratios, mixes = np.linalg.eigh(weighted.T @ towards)
    axes = (towards @ mixes / np.sqrt(ratios.clip(1e-12)))[:, ::-1][:, :2]
    axes = axes * np.sign(means[0] @ axes + 1e-12) / spread[:, None]
    points = (vectors @ axes.astype(np.float32) - centre @ axes).astype(np.float32)
    caption = "Discriminant axes"
    if len(sizes) == 2:  # Two classes have one such axis.
        other = project(vectors).points[:, 0]
        points[:, 1] = other * np.nanstd(points[:, 0]) / (np.nanstd(other) or 1)
        caption = "Discriminant axis (across) and first principal component (up)"
    points[~(held_out & whole)] = np.nan
    trained = counted(len(names) // 2, "speaker")
    shown = counted(len(names) - len(names) // 2, "held-out speaker")
    return Map(points, f"{caption}, from {trained}, shown on {shown}", len(sizes) > 2)


def _turned(made: Map, neighbour: Map | None) -> Map:
    """Scaled to a mean square of 1, and turned or mirrored to lie closest to the neighbour."""
    drawn = made.points[~np.isnan(made.points[:, 0])]
    if not len(drawn):
        raise InputError("No token has a value for every feature here. Choose another window.")
    points = made.points / (np.sqrt(np.mean(drawn**2)) or 1)
    if neighbour:
        products = np.nan_to_num(points).T @ np.nan_to_num(neighbour.points)
        left, _, right = np.linalg.svd(products)
        turn = left @ right if made.may_turn else np.diag(np.where(products.diagonal() < 0, -1, 1))
        points = points @ turn
    return replace(made, points=points.astype(np.float32))
