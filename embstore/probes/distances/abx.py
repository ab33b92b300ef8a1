"""ABX discriminability (Schatz et al., 2013) with ON, BY and ACROSS columns."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from embstore.probes.distances.spreading import spread
from embstore.probes.distances.triples import Cells, count_triples
from embstore.schemas.errors import InputError
from embstore.schemas.grid import Integers
from embstore.store.read.array import runs
from embstore.store.read.distances import Points

MAX_CELL_PAIRS = 50_000_000

_PACKED_TOKENS = 32
"""Small sets of tokens share a product up to this size, though most of it is then of no use."""
_TILE_TOKENS = 256
_TILE_DISTANCES = 2**25


class _Tile(NamedTuple):
    """The distances from some Xs to the tokens of some groups."""

    xs: slice | Integers
    groups: slice
    mirror: slice | None = None
    """The groups that the Xs make up, if the same distances serve them too."""


class Triples:
    """All that the tokens' columns allow. They are found once, and then scored in any layer.

    A and X share `on`, and B differs in it. All share `by`. A and B share `across`, and X differs
    in each of its columns. Speakers who are `namesakes` do not count as different.
    """

    def __init__(
        self,
        tokens: pl.DataFrame,
        on: str,
        by: Sequence[str] = (),
        across: Sequence[str] = (),
        *,
        cap: int | None = None,
        cap_across: int | None = None,
        seed: int = 0,
        namesakes: Mapping[str, str] | None = None,
    ) -> None:
        random = np.random.default_rng(seed)
        # As in ZeroSpeech, means are taken over contexts, then speakers, then pairs of classes.
        has_context = bool({*by} - {"speaker"})
        outer = [name for name in (*by, *across) if name == "speaker" or name in across]
        table = tokens.select(
            row=pl.int_range(pl.len()),
            on=_code([on]),
            by=_code(by),
            group=_code([*by, *across]),
            outer=_code(outer if has_context else []),
        )
        people = tokens.with_columns(pl.col("speaker").replace(namesakes)) if namesakes else tokens
        differing = people.select(_code([name]).alias(f"across_{name}") for name in across)
        table = table.with_columns(*differing, lot=random.permutation(tokens.height))
        if cap:
            table = table.filter(pl.col("lot").rank().over("group", "on") <= cap)
        table = _in_some_triple(table, bool(across)).sort("by", "group", "on", "row")
        self.rows: Integers = table["row"].to_numpy()
        """Of the tokens that take part, in the order in which `score` takes them."""
        firsts = table.filter(pl.struct("group", "on").is_first_distinct())
        self._cells = _cells(table, firsts, random, cap_across)
        self._is_capped = bool(cap_across and (self._cells.ring > cap_across + 1).any())
        self._tiles = list(self._across_tiles() if across else self._within_tiles())
        self._classes = tokens[on].gather(firsts["row"])
        self._outer = firsts["outer"]

    def score(self, points: Points) -> pl.DataFrame:
        """For each ordered pair of classes `a` and `b` that has triples, its `abx`."""
        cells = self._cells
        sums, everyone = np.zeros(cells.slots[-1]), np.arange(len(self.rows))

        def count(tile: _Tile) -> list[tuple[slice, NDArray[np.float64]]]:
            tokens = self._tokens(tile.groups)
            theirs = points[tokens]
            is_own = isinstance(tile.xs, slice) and tile.xs == tokens
            distances = (theirs if is_own else points[tile.xs]).to(theirs)
            sides = [(distances, tile.xs, tile.groups)]
            if tile.mirror:
                sides.append((distances.T.copy(), tokens, tile.mirror))
            return [
                (groups, count_triples(own, everyone[xs], groups, cells))
                for own, xs, groups in sides
            ]

        for counted in spread(count, self._tiles):
            for groups, part in counted:
                sums[cells.slots[cells.groups[groups.start]] :][: len(part)] += part
        return self._pairs(sums)

    def _pairs(self, sums: NDArray[np.float64]) -> pl.DataFrame:
        cells = self._cells
        a = np.arange(len(cells.on)).repeat(np.diff(cells.slots))
        first = cells.groups[:-1].repeat(np.diff(cells.groups))[a]
        b = first + np.arange(len(a)) - cells.slots[a]
        met = sums[cells.slots[a] + a - first]
        names = {"a": self._classes.gather(a), "b": self._classes.gather(b)}
        return (
            pl.LazyFrame(names | {"outer": self._outer.gather(a), "sums": sums, "met": met})
            .filter(pl.col("a") != pl.col("b"), pl.col("met") > 0)
            .group_by("a", "b", "outer", maintain_order=True)
            .agg(abx=pl.col("sums").sum() / pl.col("met").sum())
            .group_by("a", "b")
            .agg(pl.col("abx").mean())
            .sort("a", "b")
            .collect()
        )

    def _tokens(self, groups: slice) -> slice:
        return slice(*self._cells.edges[self._cells.groups[[groups.start, groups.stop]]].tolist())

    def _within_tiles(self) -> Iterator[_Tile]:
        for groups in runs(np.diff(self._cells.edges[self._cells.groups]), _PACKED_TOKENS):
            yield from self._between(groups, groups)

    def _across_tiles(self) -> Iterator[_Tile]:
        cells = self._cells
        edges = cells.edges[cells.groups]
        sets = _edges(cells.by[cells.groups[:-1]])
        for packed in runs(np.diff(edges[sets]), _PACKED_TOKENS):
            start, stop = sets[[packed.start, packed.stop]].tolist()
            size = _PACKED_TOKENS if self._is_capped else _TILE_TOKENS
            parts = runs(np.diff(edges[start : stop + 1]), size)
            parts = [slice(start + each.start, start + each.stop) for each in parts]
            if self._is_capped and len(parts) > 1:
                for part in parts:
                    yield from self._strips(self._within_reach(part, slice(start, stop)), part)
                continue
            for one, other in combinations_with_replacement(parts, 2):
                if one != other or one.stop - one.start > 1:
                    yield from self._between(one, other)

    def _between(self, one: slice, other: slice) -> Iterator[_Tile]:
        xs, ys = self._tokens(one), self._tokens(other)
        if (xs.stop - xs.start) * (ys.stop - ys.start) <= _TILE_DISTANCES:
            yield _Tile(xs, other, None if one == other else one)
            return
        # Too many to hold, so each direction is computed when it is needed.
        yield from self._strips(np.arange(xs.start, xs.stop), other)
        if one != other:
            yield from self._strips(np.arange(ys.start, ys.stop), one)

    def _strips(self, xs: Integers, groups: slice) -> Iterator[_Tile]:
        tokens = self._tokens(groups)
        size = max(1, _TILE_DISTANCES // (tokens.stop - tokens.start))
        return (_Tile(xs[start : start + size], groups) for start in range(0, len(xs), size))

    def _within_reach(self, groups: slice, among: slice) -> Integers:
        """The tokens that these groups take as Xs under the cap."""
        cells = self._cells
        a = np.arange(cells.groups[groups.start], cells.groups[groups.stop])[:, None]
        steps = np.arange(1, min(cells.reach + 1, int(cells.ring[a].max())))
        xs = np.arange(self._tokens(among).start, self._tokens(among).stop)
        own, size = cells.of_token[xs], len(cells.on)
        wanted = cells.on[a] * size + (cells.turn[a] + steps) % cells.ring[a]
        return xs[np.isin(cells.on[own] * size + cells.turn[own], wanted)]


def _code(columns: Sequence[str]) -> pl.Expr:
    return (pl.struct(columns).rank("dense") if columns else pl.lit(0)).cast(pl.Int64)


def _in_some_triple(table: pl.DataFrame, is_across: bool) -> pl.DataFrame:
    """Also marks those that can be an A."""
    ring = ["by", "on"]
    xs = pl.col("group").n_unique().over(ring) if is_across else pl.len().over("group", "on")
    table = table.with_columns(is_a=(xs > 1) & (pl.col("on").n_unique().over("group") > 1))
    return table.filter(pl.col("is_a").any().over("group") | pl.col("is_a").any().over(ring))


def _edges(*keys: Integers) -> Integers:
    """Of the runs in which no key changes."""
    starts = np.flatnonzero(np.diff(keys, prepend=-1).any(axis=0))
    return np.append(starts, len(keys[0]))


def _cells(
    table: pl.DataFrame, firsts: pl.DataFrame, random: np.random.Generator, reach: int | None
) -> Cells:
    edges = _edges(table["group"].to_numpy(), table["on"].to_numpy())
    groups = _edges(firsts["group"].to_numpy())
    slots = np.diff(groups).repeat(np.diff(groups)) * firsts["is_a"].to_numpy()
    if slots.sum() > MAX_CELL_PAIRS:
        raise InputError(
            f"ABX takes at most {MAX_CELL_PAIRS:,} pairs of cells, and these columns give "
            f"{slots.sum():,}. Choose fewer classes with where, or add a column to by."
        )
    rings = firsts.with_columns(lot=random.permutation(firsts.height)).select(
        "on", "by", turn=pl.col("lot").rank().over("by", "on") - 1, ring=pl.len().over("by", "on")
    )
    on, by, turn, ring = (np.array(each, np.int64) for each in rings)
    names = [name for name in firsts.columns if name.startswith("across_")]
    across = np.array([firsts[name] for name in names], np.int64).reshape(len(names), len(on))
    of_token = np.arange(len(on)).repeat(np.diff(edges))
    ends = np.append(0, slots.cumsum())
    return Cells(
        of_token, edges, groups, on, by, across.T.copy(), turn, ring, reach or len(on), ends
    )
