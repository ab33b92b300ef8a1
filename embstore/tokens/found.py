"""What a finder returns."""

from dataclasses import dataclass, field, replace
from typing import Self

import polars as pl


@dataclass(frozen=True)
class Found:
    tokens: pl.DataFrame
    dropped: dict[str, int] = field(default_factory=dict)
    """How many candidates were left out, by reason."""
    description: str = ""
    """What the tokens are, for a report's methods."""
    caveat: str = ""
    """What a reader must know of the labels."""
    coded: str | None = None
    """A label that a model gave for some tokens. The column `coded_by` says which."""

    def without(self, unwanted: pl.Expr, reason: str) -> Self:
        """Leave out more tokens, and count them."""
        return self.narrowed(self.tokens.filter(~unwanted), reason)

    def narrowed(self, kept: pl.DataFrame, reason: str) -> Self:
        count = self.tokens.height - kept.height
        total = self.dropped.get(reason, 0) + count
        dropped = self.dropped | ({reason: total} if count else {})
        return replace(self, tokens=kept, dropped=dropped)


def aligner(utterances: pl.DataFrame) -> str:
    """Such as "an aligner (pocketsphinx)", with its name where the corpus gives one."""
    column = utterances.get_column("aligner", default=pl.Series([], dtype=pl.String))
    names = ", ".join(map(str, column.drop_nulls().unique().sort()))
    return f"an aligner ({names})" if names else "an aligner"
