"""What a probe or a baseline predicted. Every score is computed from this alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from embstore.probes.design import Design
from embstore.probes.folds import Split
from embstore.schemas.grid import Integers
from embstore.schemas.layers import Layer


@dataclass(frozen=True, eq=False)
class Curve:
    design: Design
    model: str
    encoder: str | None
    window: str
    layers: list[Layer]
    """Empty for a baseline, which has one row of predictions."""
    splits: list[Split]
    predicted: NDArray[np.float64]
    """(layer, token), in the terms of `design.targets`, and NaN where a token was not tested."""
    unconverged: int = 0
    undefined: int = 0
    """How many tokens were left out for a vector with an undefined value."""

    @property
    def is_baseline(self) -> bool:
        return not self.layers

    @property
    def rows(self) -> list[str | None]:
        """The layer of each row of `predicted`, as tables show it."""
        return [str(layer) for layer in self.layers] or [None]

    @property
    def key(self) -> dict[str, str]:
        return {"experiment": self.design.name, "model": self.model, "window": self.window}

    @cached_property
    def folds(self) -> Integers:
        """The fold in which each token was tested, or 0."""
        folds = np.zeros(self.design.tokens.height, np.int64)
        for split in self.splits:
            folds[split.test] = split.fold
        return folds

    def predictions(self) -> pl.DataFrame:
        tested, design = self.folds > 0, self.design
        tokens = design.tokens.select(
            pl.Series("fold", self.folds), "token", "speaker", label=design.labels
        ).filter(tested)
        return pl.concat(
            tokens.select(
                *(pl.lit(value).alias(name) for name, value in self.key.items()),
                pl.lit(layer, pl.String).alias("layer"),
                pl.all(),
                predicted=pl.Series(row)
                if design.label_type == "number"
                else design.classes.gather(row.astype(np.int64)),
            )
            for layer, row in zip(self.rows, self.predicted[:, tested], strict=True)
        )
