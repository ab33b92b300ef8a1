"""Token finders. Each is one file with `find_tokens(annotations, *, options) -> Found`.

Its `PART` is the window that `probe` takes unless told.
A finder may also have `check_labels(tokens)`, which refuses labels that are not fit to probe.
"""

from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Literal

import polars as pl

from embstore.inputs.sheets import read_sheet, require_filled, require_unique
from embstore.inputs.tokens import complete_tokens
from embstore.probes.finders.found import Found
from embstore.probes.plugins import checked_options, plugins
from embstore.schemas.errors import InputError, listing
from embstore.schemas.tables import Annotations, among


def finders() -> dict[str, ModuleType]:
    return plugins(__name__, "find_tokens")


def find(annotations: Annotations, name: str, /, **options: object) -> Found:
    """Run the finder of this name, or read the sheet at this path."""
    finder = finders().get(name)
    if finder is None:
        return _read_tokens(annotations, name, options)
    shared = {"keep": options.pop("keep")} if "keep" in options else {}
    found = finder.find_tokens(annotations, **checked_options(finder.find_tokens, options, name))
    return _audible(found, annotations.utterances, **checked_options(_audible, shared, name))


def flagged(utterances: pl.DataFrame, column: str, value: bool = True) -> pl.Expr:
    """Whether a token's utterance has this value in a boolean column that the corpus may lack."""
    if utterances.schema.get(column) != pl.Boolean:
        return pl.lit(False)
    return among("utterance", utterances.filter(pl.col(column) == value)["utterance"])


def _audible(
    found: Found,
    utterances: pl.DataFrame,
    *,
    keep: Sequence[Literal["overlapped", "redacted"]] = (),
) -> Found:
    """Another voice or a bleep would be encoded with the token."""
    for flag in ("overlapped", "redacted"):
        if flag not in keep:
            found = found.without(flagged(utterances, flag), f"utterance is {flag}")
    return found


def _read_tokens(annotations: Annotations, name: str, options: dict[str, object]) -> Found:
    if not Path(name).is_file():
        raise InputError(f'"{name}" is neither a file nor a token finder ({listing(finders())}).')
    if options:
        raise InputError(f"{name} has no option {listing(options)}: it is a sheet, not a finder.")
    tokens = complete_tokens(read_sheet(Path(name)), annotations.utterances)
    for column in ("token", "speaker"):
        require_filled(tokens, column, name)
    require_unique(tokens, "token", name)
    return Found(tokens, description=f"Tokens were the rows of {Path(name).name}.")
