"""What a finder returns."""

from dataclasses import dataclass, field, replace
from typing import Self

import polars as pl

from embstore.inputs.hints import unmet
from embstore.inputs.sql import holds
from embstore.schemas.errors import InputError, listing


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

    def meeting(self, condition: str | None, reason: str) -> Self:
        """Keep those that meet an SQL condition. If none does, the reason says what is near."""
        kept = self.tokens.filter(holds(self.tokens, condition))
        hint = condition and kept.is_empty() and unmet(self.tokens, condition)
        return self.narrowed(kept, f"{reason}, since {hint}" if hint else reason)

    def narrowed(self, kept: pl.DataFrame, reason: str) -> Self:
        """Go on with these tokens, and count the rest as left out."""
        count = self.tokens.height - kept.height
        total = self.dropped.get(reason, 0) + count
        dropped = self.dropped | ({reason: total} if count else {})
        return replace(self, tokens=kept, dropped=dropped)

    def require_tokens(self, purpose: str) -> None:
        """Stop if none is left for a purpose such as "export", and say where they went."""
        if self.tokens.is_empty():
            reasons = listing((f"{why} ({count:,})" for why, count in self.dropped.items()), 20)
            raise InputError(f"There are no tokens to {purpose}. Left out: {reasons}.")


def aligner(utterances: pl.DataFrame) -> str:
    """Such as "an aligner (pocketsphinx)", with its name where the corpus gives one."""
    column = utterances.get_column("aligner", default=pl.Series([], dtype=pl.String))
    names = ", ".join(map(str, column.drop_nulls().unique().sort()))
    return f"an aligner ({names})" if names else "an aligner"
