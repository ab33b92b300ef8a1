import shlex
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Unpack

import polars as pl

from embstore.api._arguments import existing, path_of
from embstore.api._corpus import reading_of
from embstore.api._keywords import CorpusKeywords, Location
from embstore.api._progress import progress, say
from embstore.api._public import public
from embstore.inputs.sheets import write_csv

_FAILURES = "failures.csv"
_FAILURES_SHOWN = 10


@dataclass(frozen=True)
class Aligned:
    """What `align` did. It stands for its folder, so `ingest_corpus` takes it."""

    folder: Path
    aligner: str
    utterances: int
    aligned: int
    reused: int
    """Utterances whose result an earlier run had."""
    failures: pl.DataFrame
    """`item, cause`."""
    unknown_words: list[str]
    pronunciations: Path
    """The file in which to check those that were guessed for the unknown words."""
    kept: list[str]
    """Files that were changed by hand, and so not replaced."""
    next_steps: list[str]

    def __fspath__(self) -> str:
        return str(self.folder)


@public
def align(
    corpus: Location,
    out: Location,
    *,
    dictionary: Location | None = None,
    prepare_mfa: bool = False,
    **reading: Unpack[CorpusKeywords],
) -> Aligned:
    """Find the words and phones of an English corpus with transcripts, as TextGrids in `out`.

    Other keywords, such as `format`, `audio` and `speaker`, say how to read the corpus.
    """
    from embstore.ingest.align import mfa
    from embstore.ingest.align.aligner import ALIGNER, align_corpus
    from embstore.ingest.align.prepare import UNKNOWN_WORDS
    from embstore.ingest.corpora import read_corpus
    from embstore.ingest.corpora.speaker_names import speaker_notes

    folder, words = path_of(out), None if dictionary is None else existing(dictionary)
    steps = [f"embstore ingest {shlex.quote(str(folder))}"]
    read = read_corpus(existing(corpus), reading_of(reading))
    for note in read.notes + speaker_notes(read):
        say(note)
    failed, aligned, reused = read.failures, 0, 0
    if prepare_mfa:
        unknown, kept = mfa.prepare_mfa(read, folder, dictionary=words)
        steps.insert(0, mfa.training_command(folder))
    else:
        with progress("× real time") as advance:
            done = align_corpus(read, folder, dictionary=words, advance=partial(advance, "align"))
        unknown, kept, aligned, reused = done.unknown, done.kept, done.aligned, done.reused
        failed = failed + done.failures
    rows = [(each.item, each.cause) for each in failed]
    failures = pl.DataFrame(rows, {"item": pl.String, "cause": pl.String}, orient="row")
    (folder / _FAILURES).unlink(missing_ok=True)
    if rows:
        write_csv(failures, folder / _FAILURES)
        say(f"Failed ({len(rows):,}, all in {folder / _FAILURES}):")
        for item, cause in rows[:_FAILURES_SHOWN]:
            say(f"  {item}: {cause}")
    return Aligned(
        folder=folder,
        aligner="Montreal Forced Aligner" if prepare_mfa else ALIGNER,
        utterances=read.utterances.height,
        aligned=aligned,
        reused=reused,
        failures=failures,
        unknown_words=unknown,
        pronunciations=folder / UNKNOWN_WORDS,
        kept=kept,
        next_steps=steps,
    )
