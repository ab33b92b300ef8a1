"""What a selection that matches nothing may have meant."""

import re
from difflib import get_close_matches

import polars as pl

from embstore.schemas.errors import listing

_TEXT = r"'((?:[^']|'')*+)'"
_COMPARISON = re.compile(
    rf"""(?:\b(\w++)|"([^"]++)")\s*+(?:==?|IN\s*+\()((?:\s*+{_TEXT}\s*+,?)++)""", re.IGNORECASE
)
_MOST_HINTS = 3


def unmet(table: pl.DataFrame, condition: str) -> str:
    """Name the texts that an SQL condition asks for and the table lacks, and those near them."""
    asked = [
        (table[name], text.replace("''", "'"))
        for bare, quoted, texts, _ in _COMPARISON.findall(condition)
        if table.schema.get(name := bare or quoted) == pl.String
        for text in re.findall(_TEXT, texts)[:_MOST_HINTS]
    ]
    hints = (near(column, text) for column, text in asked[:_MOST_HINTS] if text not in column)
    return "; ".join(hints)


def near(column: pl.Series, text: str) -> str:
    """Such as: no phone is 'IH', and the nearest are IH0, IH1."""
    values = column.drop_nulls().unique().sort().to_list()
    alike = [each for each in values if _plain(each) == _plain(text)]
    nearest = alike or get_close_matches(text[:100], values)
    others = f"the nearest are {listing(nearest)}" if nearest else f"there are {listing(values)}"
    hint = f"no {column.name} is '{text[:100]}', and {others}"
    if column.name != "word" and any(re.fullmatch(r"[A-Z]{2}[012]", each) for each in alike):
        hint += "; --find arpabet=true takes the stress off phones"
    return hint


def _plain(text: str) -> str:
    """Without case and stress."""
    return re.sub(r"(?<=[a-z])[012]$", "", text.casefold())
