"""`embstore align` on TIMIT's sample, from the words alone, against TIMIT's transcribers."""

import resource
import tempfile
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import cohen_kappa_score

from benchmarks._speech import lacks_speech, speech
from benchmarks.harness import command, timed
from embstore.ingest.corpora import read_corpus
from embstore.ingest.corpora.corpus import Corpus
from embstore.tokens.finders import find
from embstore.tokens.segments import english_phones, phones_of_words


def boundary_errors(reference: Corpus, aligned: Corpus) -> pl.Series:
    """In seconds, for the start and the end of every word."""
    pairs = _numbered(reference).join(_numbered(aligned), on=["utterance", "number"])
    return pl.concat([pairs[edge] - pairs[f"{edge}_right"] for edge in ("start", "end")]).abs()


def phone_errors(reference: Corpus, aligned: Corpus) -> pl.DataFrame:
    """`start` and `end` errors in seconds, for the phones that both have in the same word."""
    theirs, ours = (
        phones_of_words(
            english_phones(corpus),
            _numbered(corpus).select("utterance", "number", word_start="start", word_end="end"),
        ).partition_by("utterance", "number", as_dict=True)
        for corpus in (reference, aligned)
    )
    errors = []
    for word in theirs.keys() & ours.keys():
        a, b = theirs[word], ours[word]
        matcher = SequenceMatcher(a=a["phone"].to_list(), b=b["phone"].to_list())
        for i, j, size in matcher.get_matching_blocks():
            errors.append(a[i : i + size, ["start", "end"]] - b[j : j + size, ["start", "end"]])
    return pl.concat(errors).select(pl.all().abs())


def kappa(labels: pl.DataFrame) -> tuple[float, float, float]:
    """Cohen's kappa, and its 95% interval when speakers are drawn with replacement."""
    theirs, ours = labels["reduced"].to_numpy(), labels["reduced_right"].to_numpy()
    speakers = labels["speaker"].rank("dense").to_numpy() - 1
    count = speakers.max() + 1
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), size=2000)
    drawn = [cohen_kappa_score(theirs, ours, sample_weight=each[speakers]) for each in draws]
    return cohen_kappa_score(theirs, ours), *np.percentile(drawn, [2.5, 97.5])


def paired_labels(reference: Corpus, aligned: Corpus) -> pl.DataFrame:
    """`reduced` by the reference and `reduced_right` by the aligner, for the tokens of both."""
    theirs, ours = (
        find(corpus, "ccr").tokens.join(
            _numbered(corpus), left_on=["utterance", "word_start"], right_on=["utterance", "start"]
        )
        for corpus in (reference, aligned)
    )
    return theirs.join(ours, on=["utterance", "number"]).select(
        "speaker", "reduced", "reduced_right"
    )


def _numbered(corpus: Corpus) -> pl.DataFrame:
    return corpus.words.with_columns(number=pl.int_range(pl.len()).over("utterance"))


def _described(errors: pl.Series) -> str:
    return (
        f"{(errors <= 0.05).mean():.1%} within 50 ms, {(errors <= 0.025).mean():.1%} within 25 ms, "
        f"{errors.mean() * 1000:.1f} ms on average, {errors.median() * 1000:.1f} on the median"
    )


def run(device: object) -> None:
    if lacks_speech("Aligning TIMIT"):
        return
    timit = speech("timit")
    with tempfile.TemporaryDirectory() as out:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        wall = timed(command, "align", timit, "--out", out).seconds
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        reference, aligned = read_corpus(timit), read_corpus(Path(out))
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    audio = reference.utterances["end"].sum()
    errors, labels = boundary_errors(reference, aligned), paired_labels(reference, aligned)
    agreed = (labels["reduced"] == labels["reduced_right"]).sum()
    phones = phone_errors(reference, aligned)
    print(
        f"Aligning {reference.utterances.height} TIMIT sentences ({audio:.0f} s)\n"
        f"  the whole command: {wall:.2f} s, {audio / wall:.0f}× real time ({cpu:.1f} CPU s)\n"
        f"  word boundaries: {_described(errors)}\n"
        f"  boundaries of {phones.height:,} of TIMIT's {english_phones(reference).height:,} "
        f"phones: {_described(pl.concat([phones['start'], phones['end']]))}\n"
        f"  reduced or canonical: {agreed} of {labels.height} agree; reduced are "
        f"{labels['reduced'].sum()} by TIMIT and {labels['reduced_right'].sum()} by the aligner\n"
        "  Cohen's kappa: {:.2f} [{:.2f}, {:.2f}]".format(*kappa(labels)),
        flush=True,
    )
