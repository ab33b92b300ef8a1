"""The one loop that runs fits, or finds them done, and the predictions that it gathers."""

import json
import uuid
from collections.abc import Hashable, Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from embstore.compute.threads import map_as_ended
from embstore.probes.design.experiments import Design
from embstore.probes.design.folds import Split
from embstore.probes.design.window_pairs import WindowPair
from embstore.probes.estimators.contract import Advance
from embstore.probes.fit.cache import fit_keys, load_outcome, save_outcome
from embstore.probes.fit.curve import Curve
from embstore.probes.fit.errands import Errand, errands
from embstore.probes.fit.fits import Fit, Outcome
from embstore.schemas.window import Window

Job = dict[tuple[Hashable, int, int], Fit]
"""Fits that go to a worker together, by their curve's name, their row and their split's number."""


@dataclass
class FitQueue:
    utterances: pl.DataFrame
    cache: Path | None
    advance: Advance
    new_fits: int = 0
    _keys: dict[Hashable, dict[int, dict[int, str]]] = field(default_factory=dict)
    _done: dict[str, Outcome | None] = field(default_factory=dict)
    """None for a fit that is under way."""

    def run(self, jobs: Iterable[Job], pool: Executor, ahead: int) -> None:
        for errand, outcomes in map_as_ended(pool, Errand.run, self._undone(jobs), ahead):
            for (key, fit), outcome in zip(errand.fits.items(), outcomes, strict=True):
                if self.cache and fit.estimator.CACHED:
                    save_outcome(self.cache, key, outcome)
                self._done[key] = outcome
                self.new_fits += fit.counted
            errand.progress(errand.progress.left)

    def enter(self, name: Hashable, row: int, outcomes: list[Outcome]) -> None:
        """Each split's, of fits that were made outside the loop."""
        for split, outcome in enumerate(outcomes):
            key = uuid.uuid4().hex
            self._keys.setdefault(name, {}).setdefault(row, {})[split] = key
            self._done[key] = outcome
        self.new_fits += len(outcomes)
        self.advance(len(outcomes))

    def outcomes(self, name: Hashable) -> list[list[Outcome]]:
        """(row, split)"""
        rows = (row for _, row in sorted(self._keys[name].items()))
        return [[self._done[key] or {} for _, key in sorted(row.items())] for row in rows]

    def curve(
        self, name: Hashable, design: Design, pair: WindowPair, splits: list[Split], **named: Any
    ) -> Curve:
        """`named` has the fields that tell whose curve it is."""
        table = self.outcomes(name)
        tests = [split.test.repeat(named.get("frames", 1)) for split in splits]
        for array in ("predicted", "probability", "spreads"):
            named[array] = np.broadcast_to(np.nan, (len(table), len(tests[0])))
            if array in table[0][0]:
                named[array] = named[array].copy()
                for row, outcomes in zip(named[array], table, strict=True):
                    for test, outcome in zip(tests, outcomes, strict=True):
                        row[test] = outcome[array]
        for array in ("development_loss", "best_epoch", "converged"):
            named[array] = np.array([[each.get(array, 0) for each in row] for row in table])
        named["chosen"] = [
            {"layer": str(layer), "fold": split.fold} | settings
            for layer, outcomes in zip(named["layers"], table, strict=False)
            for split, outcome in zip(splits, outcomes, strict=True)
            if (settings := json.loads(outcome["chosen"].item()))
        ]
        named |= {"unconverged": int((~named["converged"]).sum())}
        times = part_times(design, pair.test.window, self.utterances)
        return Curve(design, window=pair.name, splits=splits, times=times, **named)

    def _undone(self, jobs: Iterable[Job]) -> Iterator[Errand]:
        for job in jobs:
            fits = {}
            for ((name, row, split), fit), key in zip(
                job.items(), fit_keys([*job.values()], kept=bool(self.cache)), strict=True
            ):
                self._keys.setdefault(name, {}).setdefault(row, {})[split] = key
                if key not in self._done:
                    self._done[key] = load_outcome(self.cache, key) if self.cache else None
                    if self._done[key] is None:
                        fits[key] = fit
                        continue
                self.advance(int(fit.counted))
            yield from errands(fits, self.advance)


def part_times(design: Design, window: str, utterances: pl.DataFrame) -> pl.DataFrame:
    """Each token's `recording`, and the `start` and `end` there of the window's whole part."""
    tokens, part = design.tokens, Window.parse(window).part
    places = tokens.select("utterance").join(utterances, "utterance", "left", maintain_order="left")
    if part != "utterance":
        places = places.with_columns(start=tokens[f"{part}_start"], end=tokens[f"{part}_end"])
    return places.select("recording", pl.col("start", "end").cast(pl.Float64))
