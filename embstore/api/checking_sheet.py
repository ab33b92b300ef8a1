from __future__ import annotations

from collections.abc import Callable, Sequence

import polars as pl

from embstore.api._arguments import StoreLike, names, path_of, store_of
from embstore.api._keywords import SEED, Location, Names, Options, Table
from embstore.api._public import UsageError, public
from embstore.api._tables import table_of, tokens_where
from embstore.inputs.sheets import write_csv
from embstore.schemas.errors import InputError
from embstore.store.outputs import output_file
from embstore.tokens import corrections
from embstore.tokens.codes import RANDOM, coding_sheet
from embstore.tokens.found import Found


@public
def checking_sheet(
    store: StoreLike,
    tokens: Table,
    *,
    find: Options | None = None,
    all_speakers: bool = False,
    where: str | None = None,
    labels: Names = (),
    sample: int | None = None,
    seed: int = SEED,
    encoding: str | None = None,
    out: Location | None = None,
    on_plan: Callable[[Found], None] | None = None,
) -> pl.DataFrame:
    """Return tokens with empty columns in which to correct their `labels`, as `embstore tokens`.

    With `sample`, so many are drawn at random, and their `labels` are empty, to be coded.
    `out` names a CSV file for them, which must not exist.
    """
    path = None if out is None else path_of(out)
    if path and path.exists():  # Even as it was written: it may be open, with unsaved corrections.
        raise InputError(f"{path} exists, and may hold corrections. Choose another --out.")
    store, source = store_of(store), table_of(tokens, "tokens")
    found = tokens_where(store, source, find, all_speakers, where, keep_order=False)
    if path:
        found.require_tokens("write")
    if sample is None:
        sheet = corrections.checking_sheet(found.tokens, names(labels))
    else:
        sheet = _drawn(found.tokens, names(labels), sample, seed)
    if on_plan:
        on_plan(found)
    if path:
        with output_file(path, "tokens") as draft:
            write_csv(sheet, draft)
    return sheet


def _drawn(tokens: pl.DataFrame, labels: Sequence[str], count: int, seed: int) -> pl.DataFrame:
    """In random order, so that any first part of the sheet is a random draw too."""
    from embstore.probes.design.sampling import lottery

    if count < 1 or not (labels := corrections.labels_or_usual(tokens, labels)):
        raise UsageError("--sample needs a number of tokens, and --label, the variable to code.")
    drawn = tokens[lottery(tokens["token"], seed).arg_sort()[:count]]
    # Among a sheet's own columns may be an earlier round's.
    drawn = drawn.drop([corrections.PREFIX + each for each in labels], strict=False)
    return coding_sheet(drawn, labels, pl.repeat(RANDOM, drawn.height, eager=True), tokens.height)
