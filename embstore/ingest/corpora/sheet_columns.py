"""A metadata sheet's columns, and the speakers that it names, in a corpus."""

from dataclasses import replace

import polars as pl

from embstore.ingest.corpora.corpus import Corpus
from embstore.inputs.metadata import PLACE, each_row_once, keyed, with_metadata
from embstore.schemas.errors import InputError, listing


def apply_metadata(corpus: Corpus, sheet: pl.DataFrame, *, must_match: bool = True) -> Corpus:
    """Add the sheet's columns. It may name speakers that would otherwise come from folders."""
    sheet, key = keyed(sheet)
    audio, from_folder = corpus.audio, corpus.audio["speaker_from_folder"]
    names_speakers = key != "speaker" and "speaker" in sheet and from_folder.any()
    columns = sheet.drop("speaker") if names_speakers else sheet
    utterances, notes = with_metadata(corpus.utterances, columns, must_match=must_match)
    if names_speakers:
        sheet = each_row_once(sheet, [key])
        named = utterances.select(key).join(sheet, on=key, how="left", maintain_order="left")
        speaker = named["speaker"].zip_with(from_folder, utterances["speaker"])
        if len(unnamed := utterances.filter(speaker.is_null())[key].unique().sort()):
            raise InputError(f"{PLACE} gives no speaker for {key} {listing(unnamed)}. Add it.")
        utterances = utterances.with_columns(speaker=speaker)
        audio = audio.with_columns(speaker_from_folder=False)
    return replace(corpus, utterances=utterances, audio=audio, notes=corpus.notes + notes)
