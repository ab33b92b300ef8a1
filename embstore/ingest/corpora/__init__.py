"""Corpus readers. Each turns one layout on disk into a `Corpus`."""

from pathlib import Path

from embstore.ingest.corpora.corpus import Corpus
from embstore.ingest.corpora.folder import read_folder
from embstore.ingest.corpora.table import read_table
from embstore.schemas.errors import InputError, listing
from embstore.schemas.sheets import SHEET_SUFFIXES


def read_corpus(path: Path) -> Corpus:
    if path.is_dir():
        corpus = read_folder(path)
    elif path.suffix.lower() in SHEET_SUFFIXES:
        corpus = read_table(path)
    else:
        raise InputError(
            f"{path} is not a corpus. Give a folder of audio, or a table with an audio column "
            f"({listing(SHEET_SUFFIXES)})."
        )
    if corpus.utterances.is_empty():
        causes = "".join(f"\n{failure.cause}" for failure in corpus.failures[:5])
        raise InputError(f"Nothing in {path} can be read.{causes}")
    return corpus
