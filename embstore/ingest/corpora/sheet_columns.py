"""A metadata sheet's columns, and the speakers that it names, in a corpus."""

from dataclasses import replace

import polars as pl

from embstore.ingest.corpora.corpus import Corpus
from embstore.inputs.metadata import PLACE, each_row_once, keyed, with_metadata
from embstore.schemas.errors import InputError, listing


def apply_metadata(corpus: Corpus, sheet: pl.DataFrame, *, must_match: bool = True) -> Corpus:
    """Add the sheet's columns. It may name speakers that would otherwise come from folders."""
    sheet, key = keyed(sheet)
    names_speakers = key != "speaker" and "speaker" in sheet and corpus.unnamed.any()
    columns = sheet.drop("speaker") if names_speakers else sheet
    utterances, notes = with_metadata(corpus.utterances, columns, must_match=must_match)
    corpus = replace(corpus, utterances=utterances).noting(*notes)
    if not names_speakers:
        return corpus
    sheet = each_row_once(sheet, [key])
    named = utterances.select(key).join(sheet, on=key, how="left", maintain_order="left")["speaker"]
    if len(nameless := utterances[key].filter(named.is_null() & corpus.unnamed).unique().sort()):
        raise InputError(f"{PLACE} gives no speaker for {key} {listing(nameless)}. Add it.")
    return corpus.with_speakers(named, corpus.unnamed).with_audio(speaker_from_folder=False)
