"""Names in annotation files that do not say who speaks: one tier affix for all, CHI, SPEAKER_00."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import polars as pl

from embstore.ingest.corpora.corpus import Corpus
from embstore.ingest.corpora.naming import folder_speaker
from embstore.ingest.corpora.reading import Reading
from embstore.schemas.errors import InputError, listing

_DIARISED = r"^SPEAKER_\d\d$"
_CHAT_ROLES = "CHI MOT FAT BRO SIS SIB GRA GRM GRF ADU PAR".split()
"""Not INV and its like, who are often one voice throughout, and so stay one speaker."""

_speaker, _code = pl.col("speaker"), pl.col("_code")


def without_shared_affix(corpus: Corpus, affixes: Mapping[Path, str], reading: Reading) -> Corpus:
    """If all files have "X - words", in several folders that know no X, then X is no speaker."""
    named = corpus.utterances.filter(~corpus.unnamed)["speaker"]
    if not affixes or named.n_unique() != 1:
        return corpus
    affix = named[0]
    in_path = re.compile(rf"(?<![^\W_]){re.escape(affix)}(?![^\W\d_])", re.IGNORECASE)
    several = reading.speaker or len({folder_speaker(path) for path in affixes}) > 1
    if not several or all(in_path.search(str(path)) for path in affixes):
        return corpus
    note = (
        f'"{affix}" is in the tiers\' names of every file, so it is not taken for a speaker. '
        f"If it is one, add --speaker-tier '{affix}'."
    )
    return _from_folders(corpus, corpus.utterances["speaker"] == affix).noting(note)


def with_codes_apart(corpus: Corpus, chats: Mapping[str, str | None], reading: Reading) -> Corpus:
    """A code that several recordings use may be another person in each.

    It waits in a column for `with_codes`, while `speaker` comes to say whose recording it is.
    `chats` has that for the audio of each CHAT file, if its header names them.
    """
    recurs = pl.col("recording").n_unique().over("speaker") > 1
    kinds = (
        _speaker.str.contains(_DIARISED),
        _speaker.is_in(_CHAT_ROLES) & corpus.audio["path"].is_in(list(chats)),
    )
    diarised, role = (
        corpus.utterances.select(each & (each & recurs).any()).to_series() & ~corpus.unnamed
        for each in kinds
    )
    if not (diarised | role).any():
        return corpus
    corpus = corpus.with_columns(_code=pl.when(diarised | role).then(_speaker))
    if reading.speaker:
        return _from_folders(corpus, diarised | role)
    corpus = corpus.with_speakers(corpus.utterances["recording"], diarised)
    if not (owners := corpus.by_path(chats, pl.String)).filter(role).has_nulls():
        return corpus.with_speakers(owners, role)
    corpus = _from_folders(corpus, role)
    if (roles := corpus.utterances.filter(role))["speaker"].n_unique() == 1:
        raise InputError(
            f"The CHAT files in {roles['speaker'][0]} do not all name their {roles['_code'][0]}, "
            "and folds depend on who it is. Give --speaker a pattern that finds the same name in "
            "the paths of files with the same people: '([^/]+)[.]' if each file has its own, or "
            "'[.]' if all share them."
        )
    return corpus


def with_codes(corpus: Corpus) -> Corpus:
    """Name each coded speaker after the recording's owner and the code, as in ann_CHI."""
    if "_code" not in corpus.utterances:
        return corpus
    coded = corpus.utterances.drop_nulls("_code")
    several = coded["speaker"].n_unique() > 1
    name = pl.concat_str(_speaker, _code, separator="_") if several else _code
    names = coded.select(name).to_series().unique(maintain_order=True)
    note = (
        f"Codes such as {coded['_code'][0]} may be another person in each file. They are "
        f"taken for {len(names):,}: {listing(names, 4)}. If that is wrong, give --speaker a "
        "pattern that finds the same name in the paths of files with the same people."
    )
    corpus = corpus.with_audio(
        speaker_from_folder=corpus.unnamed & corpus.utterances["_code"].is_null()
    )
    utterances = corpus.utterances.with_columns(speaker=pl.coalesce(name, _speaker)).drop("_code")
    return replace(corpus, utterances=utterances).noting(note)


def _from_folders(corpus: Corpus, rows: pl.Series) -> Corpus:
    folders = {path: folder_speaker(Path(path)) for path in corpus.recordings}
    corpus = corpus.with_speakers(corpus.by_path(folders, pl.String), rows)
    return corpus.with_audio(speaker_from_folder=corpus.unnamed | rows)
