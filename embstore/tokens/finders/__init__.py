"""Token finders. Each is one file with `find_tokens(annotations, *, options) -> Found`.

Its `PART` is the window that `probe` takes unless told.
A finder may also have `check_labels(tokens)`, which refuses labels that are not fit to probe.
"""

from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Literal

import polars as pl

from embstore.inputs.plugins import checked_options, plugins
from embstore.inputs.sheets import Sheet, open_sheet, require_unique
from embstore.inputs.tokens import complete_tokens, parts, read_tokens, token_table
from embstore.schemas.errors import InputError, listing
from embstore.schemas.tables import among
from embstore.tokens.annotations import Annotations
from embstore.tokens.corrections import self_corrected
from embstore.tokens.found import Found


def finders() -> dict[str, ModuleType]:
    return plugins(__name__, "find_tokens")


def find(annotations: Annotations, name: str | Sheet, /, **options: object) -> Found:
    """Run the finder of this name, or read this sheet, or the one at this path."""
    if isinstance(name, Sheet) or name not in finders():
        return _read_tokens(annotations, name, options)
    finder = finders()[name]
    shared = {"keep": options.pop("keep")} if "keep" in options else {}
    found = finder.find_tokens(annotations, **checked_options(finder.find_tokens, options, name))
    return _audible(found, annotations.utterances, **checked_options(_audible, shared, name))


def is_sheet(name: str | Sheet) -> bool:
    return isinstance(name, Sheet) or (name not in finders() and Path(name).is_file())


def default_window(name: str | Sheet) -> str:
    """The whole token: a finder's own part, which a sheet that was made from it has too."""
    if isinstance(name, str) and name in finders():
        return str(getattr(finders()[name], "PART", "token"))
    if not is_sheet(name):
        return "token"
    tokens = read_tokens(name)
    own = ["token"] if "start" in tokens and "end" in tokens else parts(tokens)[:-1]
    if own and not whole_part(own):
        raise InputError(f"{name} has the parts {listing(own, 20)}. Choose one with --window.")
    return whole_part(own) or "utterance"


def whole_part(own: Sequence[str]) -> str | None:
    """Which of a table's parts is the whole token, if that can be told."""
    # By the finders' names, so that a phone's sheet gives the phone and not its word.
    usual = ["token", *(default_window(finder) for finder in sorted(finders()))]
    return next((part for part in usual if part in own), own[0] if len(own) == 1 else None)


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


def _read_tokens(annotations: Annotations, name: str | Sheet, options: dict[str, object]) -> Found:
    if not is_sheet(name):
        raise InputError(f'"{name}" is neither a file nor a token finder ({listing(finders())}).')
    if options:
        raise InputError(f"{name} has no option {listing(options)}: it is a sheet, not a finder.")
    sheet = open_sheet(name)
    tokens = complete_tokens(token_table(sheet), annotations.utterances, is_sheet=True)
    require_unique(tokens, "token", str(name))
    found = Found(tokens, description=f"Tokens were the rows of {sheet.place}.")
    return self_corrected(found, sheet)
