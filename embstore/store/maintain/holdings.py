"""What a store holds of each corpus, whichever version of the format wrote it."""

from collections.abc import Collection

import polars as pl

from embstore.schemas.manifest import CorpusEntry
from embstore.schemas.tables import CORPUS_TABLES, UTTERANCES, among
from embstore.store.format.speakers import own_name, qualify
from embstore.store.read.reader import Store

_SOURCES = CORPUS_TABLES["sources"]


def whole_table(store: Store, name: str) -> pl.DataFrame:
    """A table with all of today's columns. Those that an earlier format lacked are null."""
    return pl.concat([CORPUS_TABLES[name].to_frame(), store.table(name)], how="diagonal")


def holdings(store: Store) -> pl.DataFrame:
    """A row for each utterance: its corpus, its audio, and its speaker's name in that corpus."""
    return (
        store.utterances.select(UTTERANCES.names())
        .join(whole_table(store, "sources"), on="utterance", how="left", maintain_order="left")
        .with_columns(speaker=own_name())
    )


def known_corpora(store: Store) -> list[CorpusEntry]:
    """Version 1 has no entries: its corpora are known by the digests of their paths."""
    listed = store.manifest.corpora
    others = set(store.table("sources")["corpus"].unique()).difference(each.id for each in listed)
    return [*listed, *(CorpusEntry(id=id, name=id[:8], place=id) for id in sorted(others))]


def named_tables(
    utterances: pl.DataFrame, rows: pl.DataFrame, corpora: Collection[CorpusEntry]
) -> dict[str, pl.DataFrame]:
    """The tables `utterances` and `sources`, with namesakes told apart. `rows` are holdings."""
    rows = qualify(rows, corpora)
    return {
        "utterances": utterances.with_columns(rows["speaker"]),
        "sources": rows.select(_SOURCES.names()),
    }


def sheet_key(sheet: pl.DataFrame) -> str:
    return next(name for name in ("utterance", "recording", "speaker") if name in sheet)


def current_rows(sheet: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """The rows of a metadata sheet that are about these holdings of its corpus."""
    key = sheet_key(sheet)
    if key == "speaker" or "speaker" not in sheet or "metadata" in rows["speaker_origin"]:
        return sheet.filter(among(key, rows[key]))
    return sheet.join(rows, on=[key, "speaker"], how="semi", maintain_order="left")


def current_sheets(
    store: Store, rows: pl.DataFrame, corpora: Collection[CorpusEntry]
) -> dict[str, pl.DataFrame]:
    """The metadata sheets, without the rows that are about nobody in the store.

    A corpus that lost its annotations in a repair keeps its whole sheet for the next ingest.
    """
    sheets = {}
    for entry in corpora:
        if entry.metadata in store.manifest.tables:
            sheet = store.table(entry.metadata)
            if entry.id in store.table("sources")["corpus"]:
                sheet = current_rows(sheet, rows.filter(corpus=entry.id))
            sheets[entry.metadata] = sheet
    return {name: sheet for name, sheet in sheets.items() if sheet.height}
