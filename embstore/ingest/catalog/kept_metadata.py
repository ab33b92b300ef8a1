"""The metadata sheet with which a corpus is read: the one given, or the one that the store has."""

import polars as pl

from embstore.ingest.catalog.identity import Found
from embstore.ingest.catalog.request import Request
from embstore.ingest.corpora.corpus import Corpus
from embstore.ingest.corpora.sheet_columns import apply_metadata
from embstore.inputs.metadata import as_stored
from embstore.schemas.errors import InputError
from embstore.schemas.tables import among
from embstore.store.maintain.holdings import current_rows, sheet_key
from embstore.store.read.reader import Store


def stored_sheets(store: Store, found: Found, corpus: str) -> list[pl.DataFrame]:
    names = dict.fromkeys([f"metadata-{corpus}", *(each.metadata for each in found.earlier)])
    return [store.table(name) for name in names if name in store.manifest.tables]


def choose_sheet(
    request: Request, found: Found, stored: list[pl.DataFrame], outside: pl.DataFrame
) -> pl.DataFrame | None:
    """A sheet for a subset leaves the rows about the holdings `outside` that subset."""
    if request.forgets("metadata"):
        stored = []
    if request.metadata is not None:
        given = as_stored(request.metadata, found.corpus.utterances)
        key = sheet_key(given)
        uncovered = outside.filter(~among(key, given[key]))
        stored = [given, *(current_rows(each, uncovered) for each in stored)]
    if not stored:
        return None
    sheet, key = stored[0], sheet_key(stored[0])
    for other in (each for each in stored[1:] if each.height):
        if sheet_key(other) != key:
            raise InputError(
                f"The metadata of the parts of {found.root.name} is matched on both {key} and "
                f"{sheet_key(other)}. Give one sheet for all of it with --metadata."
            )
        if (further := other.filter(~among(key, sheet[key]))).height:
            sheet = pl.concat([sheet, further], how="diagonal_relaxed")
    return sheet


def names_speakers(sheet: pl.DataFrame | None) -> bool:
    return sheet is not None and "speaker" in sheet and sheet_key(sheet) != "speaker"


def with_sheet(corpus: Corpus, sheet: pl.DataFrame, *, is_new: bool) -> Corpus:
    """The corpus with the sheet's columns, and the speakers that it names."""
    unnamed = corpus.unnamed
    try:
        corpus = apply_metadata(corpus, sheet, must_match=is_new)
    except InputError as error:
        if is_new:
            raise
        raise InputError(
            f"{error}\nThat is the sheet that the store keeps for this corpus. Give another with "
            "--metadata, or go without: --forget metadata"
        ) from error
    is_named = pl.lit(unnamed) & ~pl.col("speaker_from_folder")
    origin = pl.when(is_named).then(pl.lit("metadata")).otherwise("speaker_origin")
    return corpus.with_audio(speaker_origin=origin)
