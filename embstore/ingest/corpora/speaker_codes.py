"""Names in annotation files that do not say who speaks: one tier affix for all, CHI, SPEAKER_00."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

import polars as pl

from embstore.ingest.corpora.corpus import Corpus
from embstore.ingest.corpora.naming import folder_speaker
from embstore.ingest.corpora.reading import Reading
from embstore.schemas.errors import listing

_DIARISED = r"^SPEAKER_\d\d$"
_CHAT_ROLES = "CHI MOT FAT BRO SIS SIB GRA GRM GRF ADU INV PAR EXA EXP OBS TEA".split()

_speaker, _code = pl.col("speaker"), pl.col("_code")


def without_shared_affix(corpus: Corpus, affixes: Mapping[Path, str], reading: Reading) -> Corpus:
    """If all files have "X - words", in several folders that know no X, then X is no speaker."""
    named = corpus.utterances.filter(~corpus.audio["speaker_from_folder"])["speaker"]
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
    rows = corpus.utterances["speaker"] == affix
    return replace(_from_folders(corpus, rows), notes=[*corpus.notes, note])


def with_codes_apart(corpus: Corpus, in_chat: Collection[Path], reading: Reading) -> Corpus:
    """A code that several recordings use may be another person in each.

    It waits in a column for `with_codes`, while `speaker` comes to say whose recording it is.
    """
    recurs = pl.col("recording").n_unique().over("speaker") > 1
    diarised = _speaker.str.contains(_DIARISED)
    role = _speaker.is_in(_CHAT_ROLES) & corpus.audio["path"].is_in(list(map(str, in_chat)))
    marks = corpus.utterances.select(
        diarised=diarised & (diarised & recurs).any(),
        role=role & (role & recurs).any(),
    )
    named = ~corpus.audio["speaker_from_folder"]
    by_recording, coded = marks["diarised"] & named, (marks["diarised"] | marks["role"]) & named
    if not coded.any():
        return corpus
    utterances = corpus.utterances.with_columns(_code=pl.when(coded).then(_speaker))
    if not reading.speaker:
        owner = pl.when(by_recording).then("recording").otherwise(_speaker)
        utterances, coded = utterances.with_columns(speaker=owner), coded & ~by_recording
    return _from_folders(replace(corpus, utterances=utterances), coded)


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
    guessed = corpus.audio["speaker_from_folder"] & corpus.utterances["_code"].is_null()
    return replace(
        corpus,
        utterances=corpus.utterances.with_columns(speaker=pl.coalesce(name, _speaker)).drop(
            "_code"
        ),
        audio=corpus.audio.with_columns(speaker_from_folder=guessed),
        notes=[*corpus.notes, note],
    )


def _from_folders(corpus: Corpus, rows: pl.Series) -> Corpus:
    paths = corpus.audio["path"]
    folders = paths.replace({path: folder_speaker(Path(path)) for path in paths.unique()})
    return replace(
        corpus,
        utterances=corpus.utterances.with_columns(
            speaker=folders.zip_with(rows, corpus.utterances["speaker"])
        ),
        audio=corpus.audio.with_columns(pl.col("speaker_from_folder") | rows),
    )
