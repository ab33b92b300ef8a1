"""Stored utterances that a corpus no longer gives follow its speakers' names and its metadata."""

import polars as pl

from embstore.schemas.errors import InputError, listing
from embstore.schemas.tables import UTTERANCES, among
from embstore.store.maintain.holdings import current_rows, sheet_key


def renamed(
    left: pl.DataFrame, before: pl.DataFrame, ours: pl.DataFrame, sheet: pl.DataFrame | None
) -> pl.DataFrame:
    """Rename the speakers of the rows `left` in the store as their other utterances were."""
    if left.is_empty():
        return left
    now = ours.select("audio", "content", now="speaker", origin="speaker_origin")
    alone = pl.col("speaker").n_unique().over("content") == 1
    pairs = pl.concat(
        each.select("speaker", "now", "origin")
        for each in (
            before.join(now, on="audio"),
            before.filter(alone).join(
                now.filter(pl.col("now").n_unique().over("content") == 1), on="content"
            ),
        )
    ).unique(["speaker", "now"])
    steady = pairs.filter(pl.col("speaker") == pl.col("now"))["speaker"]
    # A file that moves to another speaker says nothing about the rest of its old folder.
    moves = pairs.filter(~among("speaker", steady), ~among("now", steady))
    is_split = pl.col("speaker").is_duplicated()
    left = left.join(moves.filter(~is_split), on="speaker", how="left", maintain_order="left")
    is_unclear = among("speaker", moves.filter(is_split)["speaker"])

    from_sheet = pl.col("speaker_origin").eq_missing("metadata")
    if sheet is not None and "speaker" in sheet and (key := sheet_key(sheet)) != "speaker":
        names = sheet.unique(key, keep="none").select(key, named="speaker")
        left = left.join(names, on=key, how="left", maintain_order="left")
        is_open = pl.col("speaker_origin").is_in(["metadata", "folders"]).fill_null(False)
        is_named = is_open & pl.col("named").is_not_null()
        left = left.with_columns(
            now=pl.when(is_named).then("named").otherwise("now"),
            origin=pl.when(is_named).then(pl.lit("metadata")).otherwise("origin"),
        )
    is_outdated = from_sheet & ~among("speaker", ours["speaker"])
    if len(lost := left.filter(pl.col("now").is_null(), is_unclear | is_outdated)["utterance"]):
        raise InputError(
            f"The speakers have new names, and nothing says who speaks in stored utterances whose "
            f"files are gone or fail: {listing(lost)}. Mend the files, give them rows in "
            "--metadata, or delete them and add --prune."
        )
    return left.with_columns(
        speaker=pl.coalesce("now", "speaker"),
        speaker_origin=pl.coalesce("origin", "speaker_origin"),
    ).select(before.columns)


def described(
    utterances: pl.DataFrame, left: pl.DataFrame, old: list[str], sheet: pl.DataFrame | None
) -> pl.DataFrame:
    """The stored rows of `left`, with the cells of `sheet` in place of the `old` columns."""
    rows = (
        left.select("utterance", "speaker")
        .join(utterances.drop("speaker"), on="utterance", maintain_order="left")
        .drop(set(old).difference(UTTERANCES), strict=False)
    )
    if sheet is None or left.is_empty():
        return rows
    sheet, key = current_rows(sheet, left), sheet_key(sheet)
    added = [name for name in sheet.columns if name not in UTTERANCES]
    keys = [key, "speaker"] if sheet[key].is_duplicated().any() else [key]
    return rows.drop(added, strict=False).join(
        sheet.select(*keys, *added), on=keys, how="left", maintain_order="left"
    )
