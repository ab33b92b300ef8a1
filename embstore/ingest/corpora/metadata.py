"""A sheet of further columns, by utterance, recording or speaker."""

from dataclasses import replace
from pathlib import PureWindowsPath

import polars as pl

from embstore.ingest.audio import AUDIO_SUFFIXES
from embstore.ingest.corpora.corpus import Corpus
from embstore.inputs.names import as_known
from embstore.inputs.sheets import require_filled
from embstore.schemas.errors import InputError, counted, listing

_PLACE = "The metadata"

CORAAL_KEYS = {"CORAAL.File": "recording", "CORAAL.Spkr": "speaker"}


def apply_metadata(corpus: Corpus, sheet: pl.DataFrame, *, must_match: bool = True) -> Corpus:
    """Add the sheet's columns. It may name speakers that would otherwise come from folders."""
    sheet, key = _keyed(sheet)
    utterances, from_folder = corpus.utterances, corpus.audio["speaker_from_folder"]
    names_speakers = key != "speaker" and "speaker" in sheet
    # Where the corpus names its speakers, a recording has a row for each of them.
    keys = [key, "speaker"] if names_speakers and not from_folder.any() else [key]
    added = [name for name in sheet.columns if name not in (*keys, "speaker")]

    sheet = sheet.unique(maintain_order=True)
    if len(twice := sheet.filter(sheet.select(keys).is_duplicated())[key].unique().sort()):
        raise InputError(f"{_PLACE} has rows that disagree for {key} {listing(twice)}. Keep one.")
    row_name = pl.concat_str(keys[::-1], separator=" in ")  # Such as "Ann in talk".
    unused = sheet.join(utterances, on=keys, how="anti").select(row_name).to_series().sort()
    if must_match and len(unused) == sheet.height:
        present = utterances.select(row_name).to_series().unique(maintain_order=True)
        raise InputError(
            f"{_PLACE} matches nothing. It has rows for {keys[-1]} {listing(unused, 3)}, and the "
            f"corpus has {listing(present, 3)}."
        )
    lacking = utterances.join(sheet, on=keys, how="anti")
    uncovered = lacking.select(row_name).to_series().unique().sort()
    notes = [
        f"{_PLACE} {state} {counted(len(names), keys[-1])}: {listing(names)}."
        for state, names in (("has no row for", uncovered), ("has unmatched rows for", unused))
        if len(names)
    ]

    matched = utterances.select(keys).join(sheet, on=keys, how="left", maintain_order="left")
    taken = [name for name in added if name in utterances]
    if differing := [name for name in taken if not matched[name].equals(utterances[name])]:
        raise InputError(
            f"{_PLACE} repeats the corpus's column {listing(differing)} with other values. "
            "Rename it."
        )
    utterances = utterances.with_columns(matched.select(added))
    sources = corpus.audio
    if names_speakers and from_folder.any():
        speaker = matched["speaker"].zip_with(from_folder, utterances["speaker"])
        if len(unnamed := utterances.filter(speaker.is_null())[key].unique().sort()):
            raise InputError(f"{_PLACE} gives no speaker for {key} {listing(unnamed)}. Add it.")
        utterances = utterances.with_columns(speaker=speaker)
        sources = sources.with_columns(speaker_from_folder=False)
    return replace(corpus, utterances=utterances, audio=sources, notes=corpus.notes + notes)


def as_stored(sheet: pl.DataFrame, corpus: Corpus) -> pl.DataFrame:
    """With one column to match on, the corpus's own names in it, and each row once."""
    sheet, key = _keyed(_without_paths(sheet))
    sheet = sheet.with_columns(as_known(sheet[key], corpus.utterances[key]))
    return sheet.unique(maintain_order=True)


def _without_paths(sheet: pl.DataFrame) -> pl.DataFrame:
    """The sheet with recording names in place of an `audio` column, which a store must not hold."""
    sheet = _with_our_keys(sheet)  # By these, the rows of a speaker who withdraws are found.
    if "audio" in sheet and "recording" not in sheet and "utterance" not in sheet:
        require_filled(sheet, "audio", _PLACE)
        paths = (PureWindowsPath(cell) for cell in sheet["audio"])
        stems = [
            path.stem if path.suffix.lower() in AUDIO_SUFFIXES else path.name for path in paths
        ]
        sheet = sheet.with_columns(recording=pl.Series(stems))
    return sheet.drop("audio", strict=False)


def _with_our_keys(sheet: pl.DataFrame) -> pl.DataFrame:
    has_ours = "recording" in sheet or "speaker" in sheet
    return sheet if has_ours else sheet.rename(CORAAL_KEYS, strict=False)


def _keyed(sheet: pl.DataFrame) -> tuple[pl.DataFrame, str]:
    sheet = _with_our_keys(sheet)
    key = next((name for name in ("utterance", "recording", "speaker") if name in sheet), None)
    if key is None:
        raise InputError(
            f"{_PLACE} needs a column utterance, recording, audio or speaker to match on. "
            f"It has {listing(sheet.columns, 30)}."
        )
    require_filled(sheet, key, _PLACE)
    return (sheet.drop("recording", strict=False) if key == "utterance" else sheet), key
