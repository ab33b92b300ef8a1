"""The one loop that runs fits, or finds them done, and gathers their predictions into curves."""

import json
import uuid
from collections.abc import Hashable, Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from embstore.compute.threads import map_as_ended
from embstore.probes.design.experiments import Design
from embstore.probes.design.folds import Split
from embstore.probes.design.window_pairs import WindowPair
from embstore.probes.estimators.contract import Advance
from embstore.probes.fit.cache import fit_keys, load_outcome, save_outcome
from embstore.probes.fit.curve import BY_SPLIT, BY_TOKEN, Curve
from embstore.probes.fit.fits import Fit, FitGroup, Outcome, fit_groups

Job = dict[tuple[Hashable, int, int], Fit]
"""Fits that can share work, each by a name for its curve, its row there and its split's number."""


@dataclass
class FitQueue:
    cache: Path | None = None
    advance: Advance = lambda fits: None
    new_fits: int = 0
    _keys: dict[Hashable, dict[int, dict[int, str]]] = field(default_factory=dict)
    """Each fit's key, by its curve, row and split. Equal fits have one key, and run once."""
    _done: dict[str, Outcome | None] = field(default_factory=dict)
    """None for a fit that is under way."""

    def run(self, jobs: Iterable[Job], pool: Executor, ahead: int) -> None:
        """Only `ahead` groups of fits wait at a time, since each holds its vectors."""
        for group, outcomes in map_as_ended(pool, FitGroup.run, self._undone(jobs), ahead):
            for (key, fit), outcome in zip(group.fits.items(), outcomes, strict=True):
                if self.cache and fit.estimator.CACHED:
                    save_outcome(self.cache, key, outcome)
                self._done[key] = outcome
                self.new_fits += fit.counted
            group.progress(group.progress.left)

    def enter(self, name: Hashable, row: int, outcomes: list[Outcome]) -> None:
        """Record each split's outcome, of fits that were made outside the queue."""
        keys = [uuid.uuid4().hex for _ in outcomes]
        self._keys.setdefault(name, {})[row] = dict(enumerate(keys))
        self._done.update(zip(keys, outcomes, strict=True))
        self.new_fits += len(outcomes)
        self.advance(len(outcomes))

    def outcomes(self, name: Hashable) -> list[list[Outcome]]:
        """(row, split)"""
        rows = (row for _, row in sorted(self._keys[name].items()))
        return [[self._done[key] or {} for _, key in sorted(row.items())] for row in rows]

    def curve(
        self, name: Hashable, design: Design, pair: WindowPair, splits: list[Split], **fields: Any
    ) -> Curve:
        """Of the fits under this name. `fields` has the curve's `model`, `layers` and the like."""
        table = self.outcomes(name)
        tests = [split.test.repeat(fields.get("frames", 1)) for split in splits]
        for array in BY_TOKEN:
            fields[array] = np.broadcast_to(np.nan, (len(table), len(tests[0])))
            if array in table[0][0]:
                fields[array] = fields[array].copy()
                for row, outcomes in zip(fields[array], table, strict=True):
                    for test, outcome in zip(tests, outcomes, strict=True):
                        row[test] = outcome[array]
        for array in BY_SPLIT:
            fields[array] = np.array([[each.get(array, 0) for each in row] for row in table])
        chosen = [
            {"layer": str(layer), "fold": split.fold} | settings
            for layer, outcomes in zip(fields["layers"], table, strict=False)
            for split, outcome in zip(splits, outcomes, strict=True)
            if (settings := json.loads(outcome["chosen"].item()))
        ]
        return Curve(design, window=pair.name, splits=splits, chosen=chosen, **fields)

    def _undone(self, jobs: Iterable[Job]) -> Iterator[FitGroup]:
        for job in jobs:
            keys, new = fit_keys([*job.values()], kept=bool(self.cache)), {}
            for ((name, row, split), fit), key in zip(job.items(), keys, strict=True):
                self._keys.setdefault(name, {}).setdefault(row, {})[split] = key
                if key not in self._done:
                    self._done[key] = load_outcome(self.cache, key) if self.cache else None
                    if self._done[key] is None:
                        new[key] = fit
                        continue
                self.advance(int(fit.counted))
            yield from fit_groups(new, self.advance)
