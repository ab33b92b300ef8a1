"""A token's id holds its start, so it changes when a boundary is corrected. Its code follows it."""

import polars as pl

from embstore.inputs.cells import seconds
from embstore.inputs.sheets import Sheet
from embstore.inputs.tokens import ROUNDING_SECONDS, parts
from embstore.schemas.errors import InputError, counted, listing
from embstore.schemas.tables import among
from embstore.tokens.finders import whole_part

_KEPT = ("speaker", "word", "phone")
"""A moved token keeps these. A sheet may lack them, or leave them blank."""


def own_times(tokens: pl.DataFrame) -> list[str]:
    """The columns of the whole token's start and end, if it has any."""
    part = whole_part(parts(tokens)[:-1])
    return [f"{part}_start", f"{part}_end"] if part else []


def moved_ids(sheet: Sheet, tokens: pl.DataFrame) -> dict[str, str]:
    """For each of the sheet's ids that `tokens` lacks, the token that is in its place, if one is.

    That is the nearest in the recording, if the two share over half of the shorter one.
    """
    header, times = sheet.header("token"), own_times(tokens)
    if not (header and times and times == own_times(sheet.cells) and "recording" in sheet.cells):
        return {}
    kept = [name for name in _KEPT if name in sheet.cells and name in tokens]
    start, end = map(pl.col, times)
    middle = ((start + end) / 2).alias("middle")
    rows = pl.DataFrame(
        [
            sheet.column(header, as_text=True).alias("old"),
            *(sheet.column(name, as_text=True) for name in ("recording", *kept)),
            *(seconds(sheet.column(name), sheet.place) for name in times),
        ]
    )
    now = tokens.select("token", pl.col("recording", *kept).cast(pl.String), start, end, middle)
    _refuse_taken_over(rows, now, kept, times[1], sheet.place)
    rows = rows.filter(~among("old", tokens["token"])).unique("old", keep="first")
    rows = rows.with_columns(middle)
    pairs = (
        rows.drop_nulls("middle")
        .sort("middle")
        .join_asof(
            now.sort("middle"),
            on="middle",
            by="recording",
            strategy="nearest",
            suffix="_now",
            check_sortedness=False,
        )
    )
    start_now, end_now = (pl.col(f"{name}_now") for name in times)
    shared = pl.min_horizontal(end, end_now) - pl.max_horizontal(start, start_now)
    pairs = pairs.drop_nulls("token").filter(
        2 * shared > pl.min_horizontal(end - start, end_now - start_now),
        *(pl.col(name).is_null() | (pl.col(name) == pl.col(f"{name}_now")) for name in kept),
    )
    return dict(pairs.select("old", "token").iter_rows())


def _refuse_taken_over(
    rows: pl.DataFrame, now: pl.DataFrame, kept: list[str], end: str, place: str
) -> None:
    """A neighbour that comes to start where a token did has its id, and must not have its code."""
    taken = rows.join(now, left_on="old", right_on="token", suffix="_now").filter(
        (pl.col(end) - pl.col(f"{end}_now")).abs() > 1.01 * ROUNDING_SECONDS,
        pl.any_horizontal(False, *(pl.col(name) != pl.col(f"{name}_now") for name in kept)),
    )
    if taken.height:
        raise InputError(
            f"{place} has {counted(taken.height, 'token')} where the alignment has another phone "
            f"or word, with another end: {listing(taken['old'].sort())}. Delete such a row, or "
            "give it the id of the token that was heard."
        )
