"""Which of a store's utterances a new reading of a corpus replaces, drops or leaves."""

import os

import polars as pl

from embstore.ingest.catalog.audio_files import Fingerprints, is_within, item, with_trails
from embstore.ingest.catalog.identity import Found
from embstore.ingest.corpora.corpus import Failure
from embstore.ingest.corpora.tree import Tree
from embstore.ingest.paths import below
from embstore.schemas.errors import InputError, counted, listing
from embstore.schemas.tables import among


def merge(
    found: Found,
    ours: pl.DataFrame,
    failures: list[Failure],
    held: pl.DataFrame,
    files: Fingerprints,
    *,
    prune: bool,
) -> tuple[pl.DataFrame, list[str]]:
    """The rows of `held` that stay beside `ours`, which were just read, and notes on them."""
    if held.is_empty():
        return held, []
    is_mine = pl.col("corpus") == ours["corpus"][0]
    failed = files.of((each.audio for each in failures if each.audio), if_readable=True)
    columns = ("file", "content", item())
    present = pl.concat([ours.select(columns), with_trails(failed, found.top).select(columns)])

    def has_other_audio(place: pl.Expr) -> pl.Expr:
        def known(key: pl.Expr) -> pl.Expr:
            return among(key, present.select(key).to_series())

        return (known(place) & ~known(pl.concat_str(place, "content"))).fill_null(False)

    same_name = among("utterance", ours["utterance"]) | among("recording", ours["recording"])
    same_audio = among("content", ours["content"])
    items = pl.Series([each.item for each in failures], dtype=pl.String)
    has_failed = among("utterance", items) & ~among("utterance", ours["utterance"]) & same_audio
    rest = held.with_columns(item()).filter(
        ~has_other_audio(pl.col("file")),
        ~(is_mine & (has_other_audio(pl.col("item")) | same_name | same_audio) & ~has_failed),
        # Two tables may take different stretches of one recording, and both then stay.
        ~among("utterance", _overlapped(held.filter(~is_mine, same_audio), ours)),
        ~(same_audio & among("utterance", ours["utterance"])),
    )
    if len(clashes := rest.filter(same_name & ~same_audio)["utterance"]):
        raise InputError(
            f"The store has other audio, from another corpus, under names that this one uses: "
            f"{listing(clashes)}. Ingest it into a store of its own, or rename its files."
        )

    left = rest.filter(is_mine)
    if found.subset:
        places = [found.top / below(found.subset, found.root)]
        left = left.filter(is_within(places, found.top))
    unread = left
    if left.height:
        is_listed = among("recording", items) | among("utterance", items)
        unread = left.filter(is_listed | _is_unread(found, failures, failed))
    gone = left.filter(~among("utterance", unread["utterance"]))["utterance"]
    notes = []
    if len(gone):
        fate = "They are dropped." if prune else "They stay in the store; --prune drops them."
        notes.append(
            f"The corpus no longer gives {counted(len(gone), 'stored utterance')}: "
            f"{listing(gone)}. {fate}"
        )
    if unread.height:
        notes.append(
            f"The store keeps {counted(unread.height, 'utterance')} whose files fail or are out "
            f"of reach: {listing(unread['utterance'])}."
        )
    if prune:
        rest = rest.filter(~among("utterance", gone))
    return rest.drop("item"), notes


def _is_unread(found: Found, failures: list[Failure], failed: pl.DataFrame) -> pl.Expr:
    """Whether a stored file may still be there, although it gave nothing this time."""
    tree = Tree(found.top)
    blocked = [path for path in tree.files if not os.access(path, os.F_OK)]  # Dangling links.
    blocked += [found.top / each.item for each in tree.failures]
    blocked += [each.audio for each in failures if each.audio]
    return is_within(blocked, found.top).fill_null(bool(blocked)) | among(
        "content", failed["content"]
    )


def _overlapped(stored: pl.DataFrame, ours: pl.DataFrame) -> pl.Series:
    """The stored utterances that share a moment of the same audio with one of ours."""
    reach = ours.sort("start").select(
        "content", begun="start", reach=pl.col("end").cum_max().over("content")
    )
    before_its_end = stored.sort("end").join_asof(
        reach,
        left_on="end",
        right_on="begun",
        by="content",
        allow_exact_matches=False,
        check_sortedness=False,
    )
    return before_its_end.filter(pl.col("reach") > pl.col("start"))["utterance"]
