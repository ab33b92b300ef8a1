"""Keeping speakers who withdrew out of later ingests."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from embstore.ingest.corpora.corpus import Corpus
from embstore.ingest.corpora.metadata import apply_metadata
from embstore.schemas.errors import InputError, counted
from embstore.schemas.tables import WITHDRAWN_TABLE, among
from embstore.store.reader import Store
from embstore.store.withdrawal import is_withdrawn, speaker_digest, without_withdrawn


def still_withdrawn(store: Store, readmit: Sequence[str]) -> pl.DataFrame:
    withdrawn = store.table(WITHDRAWN_TABLE)
    for speaker in readmit:
        # One who is back already is no error, so that the same command can finish its job.
        is_known = speaker_digest(speaker) in withdrawn["speaker"]
        if not is_known and speaker not in store.utterances["speaker"]:
            raise InputError(f'No speaker "{speaker}" was removed from this store. Check the name.')
    digests = pl.Series([speaker_digest(speaker) for speaker in readmit], dtype=pl.String)
    return withdrawn.filter(~among("speaker", digests))


def admit(
    corpus: Corpus, sources: pl.DataFrame, sheet: pl.DataFrame | None, withdrawn: pl.DataFrame
) -> tuple[Corpus, pl.DataFrame, pl.DataFrame | None]:
    """The corpus with its metadata, its sources and its sheet, all without those who withdrew.

    They are known by their audio before the sheet has named anyone, and by name after it.
    """
    everyone, keys = corpus.utterances, withdrawn["audio"].drop_nulls().implode()
    whole_files = sources["content"].is_in(keys) & corpus.audio["speaker_from_folder"]
    corpus, sources = _without(corpus, sources, sources["audio"].is_in(keys) | whole_files)
    if sheet is not None and _about_the_rest(sheet, withdrawn, everyone, corpus).height:
        corpus = apply_metadata(corpus, sheet)
    named = is_withdrawn(corpus.utterances["speaker"], withdrawn)
    corpus, sources = _without(corpus, sources, named)
    if left_out := everyone.height - corpus.utterances.height:
        note = (
            f"Left out {counted(left_out, 'utterance')} of speakers who withdrew. "
            "--readmit SPEAKER brings one back."
        )
        corpus = replace(corpus, notes=[*corpus.notes, note])
    return (
        corpus,
        sources,
        sheet if sheet is None else _about_the_rest(sheet, withdrawn, everyone, corpus),
    )


def _about_the_rest(
    sheet: pl.DataFrame, withdrawn: pl.DataFrame, everyone: pl.DataFrame, rest: Corpus
) -> pl.DataFrame:
    gone = everyone.filter(~among("utterance", rest.utterances["utterance"]))
    return without_withdrawn(sheet, withdrawn, gone, rest.utterances)


def _without(corpus: Corpus, sources: pl.DataFrame, gone: pl.Series) -> tuple[Corpus, pl.DataFrame]:
    if not gone.any():
        return corpus, sources
    if gone.all():
        raise InputError(
            f"All of {corpus.root.name} is by speakers who withdrew from this store. "
            "If one has consented again, add --readmit SPEAKER."
        )
    stays = ~among("utterance", corpus.utterances["utterance"].filter(gone))
    rest = replace(
        corpus,
        utterances=corpus.utterances.filter(~gone),
        audio=corpus.audio.filter(~gone),
        words=corpus.words.filter(stays),
        phones=corpus.phones.filter(stays),
    )
    return rest, sources.filter(~gone)
