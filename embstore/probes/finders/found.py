"""What a finder returns."""

from dataclasses import dataclass, field
from typing import Self

import polars as pl


@dataclass(frozen=True)
class Found:
    tokens: pl.DataFrame
    dropped: dict[str, int] = field(default_factory=dict)
    """How many candidates were left out, by reason."""

    def without(self, unwanted: pl.Expr, reason: str) -> Self:
        """Leave out more tokens, and count them."""
        return self.narrowed(self.tokens.filter(~unwanted), reason)

    def narrowed(self, kept: pl.DataFrame, reason: str) -> Self:
        count = self.tokens.height - kept.height
        total = self.dropped.get(reason, 0) + count
        return type(self)(kept, self.dropped | ({reason: total} if count else {}))
