"""`embstore align` on TIMIT's sample, from the words alone, against TIMIT's transcribers."""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl

from benchmarks.harness import timed
from embstore.ingest.corpora import read_corpus
from embstore.ingest.corpora.corpus import Corpus
from embstore.probes.finders import find


def boundary_errors(reference: Corpus, aligned: Corpus) -> pl.Series:
    """In seconds, for the start and the end of every word."""
    pairs = _numbered(reference).join(_numbered(aligned), on=["utterance", "number"])
    return pl.concat([pairs[edge] - pairs[f"{edge}_right"] for edge in ("start", "end")]).abs()


def paired_labels(reference: Corpus, aligned: Corpus) -> pl.DataFrame:
    """`reduced` by the reference and `reduced_right` by the aligner, for the tokens of both."""
    theirs, ours = (
        find(corpus, "ccr").tokens.join(
            _numbered(corpus), left_on=["utterance", "word_start"], right_on=["utterance", "start"]
        )
        for corpus in (reference, aligned)
    )
    return theirs.join(ours, on=["utterance", "number"]).select("reduced", "reduced_right")


def _numbered(corpus: Corpus) -> pl.DataFrame:
    return corpus.words.with_columns(number=pl.int_range(pl.len()).over("utterance"))


def run(device: object) -> None:
    if not os.environ.get("EMBSTORE_TEST_DATA"):
        print("Aligning TIMIT\n  skipped: EMBSTORE_TEST_DATA is not set")
        return
    timit = Path(os.environ["EMBSTORE_TEST_DATA"], "timit")
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "embstore", "align", str(timit), "--out", out]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        wall = timed(lambda: subprocess.run(command, check=True, capture_output=True)).seconds
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        reference, aligned = read_corpus(timit), read_corpus(Path(out))
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    audio = reference.utterances["end"].sum()
    errors, labels = boundary_errors(reference, aligned), paired_labels(reference, aligned)
    agreed = (labels["reduced"] == labels["reduced_right"]).sum()
    print(
        f"Aligning {reference.utterances.height} TIMIT sentences ({audio:.0f} s)\n"
        f"  the whole command: {wall:.2f} s, {audio / wall:.0f}× real time ({cpu:.1f} CPU s)\n"
        f"  word boundaries: {(errors <= 0.05).mean():.1%} within 50 ms, "
        f"{(errors <= 0.025).mean():.1%} within 25 ms, {errors.mean() * 1000:.0f} ms on average\n"
        f"  reduced or canonical: {agreed} of {labels.height} agree; reduced are "
        f"{labels['reduced'].sum()} by TIMIT and {labels['reduced_right'].sum()} by the aligner",
        flush=True,
    )
