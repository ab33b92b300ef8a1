"""Keeping speakers who withdrew out of later ingests."""

from collections.abc import Sequence

import polars as pl

from embstore.ingest.catalog.audio_files import content_in_key
from embstore.schemas.errors import InputError
from embstore.schemas.tables import among
from embstore.store.format.withdrawn import barred_in, is_withdrawn, speaker_digest


def still_withdrawn(
    withdrawn: pl.DataFrame, readmit: Sequence[str], ours: pl.DataFrame, held: pl.DataFrame
) -> pl.DataFrame:
    """Those who stay barred. A readmission is for this corpus, and not another's namesake."""
    for name in readmit:
        # As `remove` took it, the name may begin with that of its corpus.
        forms = (name, name.partition("/")[2])
        digests = pl.Series([speaker_digest(form) for form in forms])
        # One who is back already is no error, so that the same command can finish its job.
        if {*digests}.isdisjoint(withdrawn["speaker"]) and {*forms}.isdisjoint(held["speaker"]):
            raise InputError(f'No speaker "{name}" was removed from this store. Check the name.')
        is_here = pl.col("corpus").fill_null(ours["corpus"][0]) == ours["corpus"][0]
        is_here |= among(content_in_key(), ours["content"]).fill_null(False)
        withdrawn = withdrawn.filter(~(among("speaker", digests) & is_here))
    return withdrawn


def by_audio(ours: pl.DataFrame, withdrawn: pl.DataFrame, held: pl.DataFrame) -> pl.Series:
    """Which rows are audio of a speaker who withdrew, under any name and within any bounds."""
    keys = withdrawn.drop_nulls("audio").select("audio")
    if keys.is_empty():
        return pl.repeat(False, ours.height, eager=True)
    theirs = _spans(keys.filter(pl.col("audio").str.contains(":")))
    # Whoever is known to speak in the same recording may have spoken at the same time.
    strangers = ours.join(held, on=["content", "speaker"], how="anti").join(
        held, on="audio", how="anti"
    )
    shared = pl.min_horizontal("stop", "stop_right") - pl.max_horizontal("first", "first_right")
    shorter = pl.min_horizontal(
        pl.col("stop") - pl.col("first"), pl.col("stop_right") - pl.col("first_right")
    )
    same_channel = (pl.col("channel") == pl.col("channel_right")).fill_null(True)
    overlapping = (
        _spans(strangers.select("audio"))
        .lazy()
        .join(theirs.lazy(), on="content")
        .filter(same_channel, 2 * shared > shorter)
        .collect(engine="streaming")
    )
    is_theirs = among("audio", pl.concat([keys["audio"], overlapping["audio"]]))
    return ours.select(is_theirs | among("content", keys["audio"])).to_series()


def by_alias(ours: pl.DataFrame, is_theirs: pl.Series, held: pl.DataFrame) -> pl.Series:
    """The rows of a new name, if at least half of them are audio of a speaker who withdrew."""
    marked = ours.with_columns(_theirs=is_theirs)
    mostly = pl.col("_theirs").mean().over("speaker") >= 0.5
    return marked.select(mostly & ~among("speaker", held["speaker"])).to_series()


def by_name(ours: pl.DataFrame, withdrawn: pl.DataFrame) -> pl.Series:
    return is_withdrawn(ours["speaker"], barred_in(ours["corpus"][0], withdrawn))


def _spans(keys: pl.DataFrame) -> pl.DataFrame:
    fields = r"^(?<content>[^:]+):(?<first>\d+):(?<stop>\d+)(?::(?<channel>\d+))?"
    return keys.with_columns(
        pl.col("audio").str.extract_groups(fields).struct.unnest()
    ).with_columns(pl.col("first", "stop").cast(pl.Int64))
