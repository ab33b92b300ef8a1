"""Token tables: rows with an utterance, and a start and an end for each named part."""

from pathlib import Path

import polars as pl

from embstore.inputs.cells import seconds
from embstore.inputs.excerpts import excerpt, is_excerpt
from embstore.inputs.names import as_known
from embstore.inputs.sheets import Sheet, open_sheet, require_columns, require_filled
from embstore.inputs.times import with_parts, with_span
from embstore.schemas.errors import InputError, counted, listing
from embstore.schemas.tables import MP3_CLOCKS, MP3_SHIFT, among

ROUNDING_SECONDS = 0.005
"""How far a part may pass its utterance's edge, as times that were rounded for a sheet do."""

_PLACE = "The token table"


def read_tokens(source: str | Path | Sheet) -> pl.DataFrame:
    return token_table(open_sheet(source))


def token_table(sheet: Sheet) -> pl.DataFrame:
    """A sheet's rows, under our names for the columns that place a token, with times in seconds."""
    sheet = with_parts(sheet)
    token, utterance = sheet.header("token"), sheet.header("utterance")
    are_whole = token and utterance and sheet.cells[token].equals(sheet.cells[utterance])
    sheet = with_span(sheet, is_placed=bool(are_whole) or len(parts(sheet.cells)) > 1)
    tokens = sheet.table()
    place = next((name for name in ("utterance", "recording", "audio") if name in tokens), None)
    if place is None:
        raise InputError(
            f"{sheet.place} has no column recording or utterance. "
            f"It has {listing(sheet.cells.columns, 30)}."
        )
    sheet.require_filled("token", place, "speaker")
    if len(edges := {"start", "end"} & set(tokens.columns)) == 1 and len(parts(tokens)) == 1:
        raise InputError(
            f"{sheet.place} gives only each token's {edges.pop()}. Give start and end."
        )
    return tokens.rename({"audio": "recording"}) if place == "audio" else tokens


def parts(tokens: pl.DataFrame) -> list[str]:
    """The parts that a window can name."""
    named = (name.removesuffix("_start") for name in tokens.columns if name.endswith("_start"))
    return [*(part for part in named if f"{part}_end" in tokens.columns), "utterance"]


def time_columns(tokens: pl.DataFrame) -> list[str]:
    """The start and the end of each of the tokens' own parts."""
    return [f"{part}_{edge}" for part in parts(tokens)[:-1] for edge in ("start", "end")]


def require_part(tokens: pl.DataFrame, part: str) -> None:
    if part not in parts(tokens):
        raise InputError(
            f'The tokens have no part "{part}". Their parts are {listing(parts(tokens), 20)}.'
        )


def complete_tokens(
    tokens: pl.DataFrame, utterances: pl.DataFrame, *, is_sheet: bool = False
) -> pl.DataFrame:
    """Give a user's table `token`, `utterance` and `speaker`, keeping its rows in their order.

    A table that names utterances is on the store's clock, unless it says otherwise or `is_sheet`.
    """
    if {"start", "end"} <= set(tokens.columns) and "token" not in parts(tokens):
        if lone := {"token_start", "token_end"} & set(tokens.columns):
            raise InputError(f"{_PLACE} has {lone.pop()} beside start and end. Rename it.")
        tokens = tokens.rename({"start": "token_start", "end": "token_end"})
    times = time_columns(tokens)
    names = [name for name in ("utterance", "recording", "speaker") if name in tokens.columns]
    tokens = tokens.with_columns(
        *(seconds(tokens[name], _PLACE) for name in times),
        *(as_known(tokens[name], utterances[name]) for name in names),
    )
    if times and MP3_SHIFT in utterances and {"utterance", "recording"} & {*names}:
        tokens = _on_praats_clock(tokens, utterances, times, is_sheet)
    if "utterance" not in names and "recording" in names and times:
        tokens = tokens.with_columns(_utterance_of(tokens, utterances, times))
    require_columns(tokens, ["utterance"], _PLACE)
    require_filled(tokens, "utterance", _PLACE)

    _require_stored(tokens["utterance"], utterances)
    if "speaker" not in names:
        speakers = utterances.select("utterance", "speaker")
        tokens = tokens.join(speakers, on="utterance", how="left", maintain_order="left")
    else:  # A sheet's 01 is north/01 where the store tells two corpora's namesakes apart.
        stored = pl.col("utterance").replace_strict(
            utterances["utterance"], utterances["speaker"], return_dtype=pl.String
        )
        is_namesake = stored.str.ends_with("/" + pl.col("speaker"))
        tokens = tokens.with_columns(speaker=pl.when(is_namesake).then(stored).otherwise("speaker"))
    if "token" not in tokens.columns:
        start = pl.min_horizontal(times) if times else None
        tokens = tokens.with_columns(
            token=pl.col("utterance") if start is None else token_id(start)
        )
    return tokens


def token_id(start: pl.Expr) -> pl.Expr:
    """Made of the place alone, so it survives changes to the rest of the corpus."""
    return pl.format("{}@{}", "utterance", (start * 1000).round().cast(pl.Int64))


def reject_rows(tokens: pl.DataFrame, wrong: pl.Series, cause: str, remedy: str) -> None:
    """Raise an error that names the rows at fault, if there are any."""
    rows = wrong.arg_true().to_list()
    if rows:
        ids = tokens.get_column("token", default=None)
        named = (f"row {row + 1}" + ("" if ids is None else f" ({ids[row]})") for row in rows)
        raise InputError(f"{cause} for {counted(len(rows), 'token')}: {listing(named)}. {remedy}")


def _require_stored(names: pl.Series, utterances: pl.DataFrame) -> None:
    stored = utterances[names.name]
    if len(unknown := names.filter(~names.is_in(stored.implode())).unique(maintain_order=True)):
        raise InputError(
            f"{_PLACE} names {names.name}s that the store does not have: {listing(unknown)}. "
            f"The store's are named like {listing(stored.head(2).unique(maintain_order=True))}."
        )


def _on_praats_clock(
    tokens: pl.DataFrame, utterances: pl.DataFrame, times: list[str], is_sheet: bool
) -> pl.DataFrame:
    """Where an MP3's annotations were moved, a sheet's times could be theirs or Praat's."""
    place = "utterance" if "utterance" in tokens else "recording"
    shifts = utterances.group_by(place).agg(pl.col(MP3_SHIFT).first().fill_null(0))
    placed = tokens.select(place).join(shifts, place, "left", maintain_order="left")
    shift = placed[MP3_SHIFT].fill_null(0)
    clock = tokens.get_column("mp3_clock", default=pl.repeat("", tokens.height, eager=True))
    clock = clock.cast(pl.String).str.to_lowercase().fill_null("")
    if place == "utterance":  # A finder's tokens are known by their ids.
        ids = tokens.get_column("token", default=clock).cast(pl.String).fill_null("")
        is_id = ids.str.starts_with(pl.lit(tokens[place] + "@"))
        is_ours = is_id | (not is_sheet)
        shift *= ~(is_ours.fill_null(False) & (clock == ""))
    if not (shift != 0).any():
        return tokens
    reject_rows(
        tokens,
        (shift != 0) & ~clock.is_in(MP3_CLOCKS),
        "The times could be on either clock of an MP3 file",
        'Add a column mp3_clock that says "libsndfile" if they come from its annotations, '
        'or "praat" if they were read off its sound in Praat.',
    )
    moved = pl.col(times) + shift * (clock == "libsndfile")
    return tokens.with_columns(moved, mp3_clock=pl.lit("praat"))  # So that none moves twice.


def _utterance_of(tokens: pl.DataFrame, utterances: pl.DataFrame, times: list[str]) -> pl.Series:
    """A token's own excerpt, and never another's, or else the utterance that encloses it."""
    _require_stored(tokens["recording"], utterances)
    spans = tokens.select(
        "recording",
        own=excerpt(times)["utterance"],
        row=pl.int_range(pl.len()),
        first=pl.min_horizontal(times) + ROUNDING_SECONDS,
        last=pl.max_horizontal(times) - ROUNDING_SECONDS,
        said_by="speaker" if "speaker" in tokens.columns else pl.lit(None, pl.String),
    )
    # Of a speaker's utterances that have begun, the one that ends last is the one to try.
    lane = ["recording", "speaker"]
    reaching = (
        utterances.select("utterance", *lane, "start", "end")
        .filter(~is_excerpt())
        .sort("start")
        .filter(pl.col("end") == pl.col("end").cum_max().over(lane))
    )
    same_speaker = pl.col("speaker").eq_missing(pl.col("said_by"))
    matches = (
        spans.join(reaching.select(lane).unique(), on="recording")
        # A sheet's own speaker names count only where the recording uses the same ones.
        .filter(same_speaker | ~same_speaker.any().over("row"))
        .sort("first")
        .join_asof(reaching, left_on="first", right_on="start", by=lane, check_sortedness=False)
        .filter(pl.col("last") <= pl.col("end"))
        .group_by("row")
        .agg(pl.col("utterance").first(), candidates=pl.len())
    )
    has_own = among("own", utterances["utterance"])
    found = spans.join(matches, on="row", how="left", maintain_order="left").with_columns(
        utterance=pl.when(has_own).then("own").otherwise("utterance")
    )
    reject_rows(
        tokens,
        found["utterance"].is_null(),
        "No utterance of the recording holds the times",
        "Check the recording's name, and that times are seconds from its start. If it has no "
        "annotations, ingest it with this sheet as --tokens.",
    )
    reject_rows(
        tokens,
        found["candidates"] > 1,
        "Utterances of several speakers hold the times",
        "Add a speaker column with the store's speaker names.",
    )
    return found["utterance"]
