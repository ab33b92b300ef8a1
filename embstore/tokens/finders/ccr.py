"""Word-final consonant clusters, reduced or not (Mojarad and Tang, arXiv:2606.23948, 3.1)."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from embstore.english import lexicon
from embstore.english.phones import VOWELS
from embstore.inputs.tokens import token_id
from embstore.schemas.errors import InputError, listing
from embstore.tokens.annotations import Annotations
from embstore.tokens.found import Found, aligner
from embstore.tokens.segments import english_phones, phones_of_words

PART = "CC"
CLUSTERS = ("ft", "nd", "nt", "st", "sk", "pt", "mp")

_NEUTRALISING = {
    **dict.fromkeys(("T", "D"), ("T", "D", "CH", "JH", "TH", "DH")),
    **dict.fromkeys(("P", "B"), ("P", "B")),
    **dict.fromkeys(("K", "G"), ("K", "G")),
}
"""For each stop, the following phones whose closure cannot be told from its own."""

_SIZEABLE = 100
"""Tokens of words that CMUdict never reduces. Speakers reduce far more than one in this many."""

_LEXICON = {
    "label": pl.String,
    "word": pl.String,
    "known": pl.Boolean,
    "cluster": pl.String,
    "c0": pl.String,
    "c1": pl.String,
    "c2": pl.String,
    "consonants": pl.Int64,
    "stress": pl.Int64,
    "morphology": pl.String,
    "listed_reduced": pl.Boolean,
}


def find_tokens(
    annotations: Annotations,
    *,
    clusters: Sequence[str] = CLUSTERS,
    suffixed: bool = False,
    negatives: bool = False,
    three_consonants: bool = False,
) -> Found:
    """Words that end in a vowel and two consonants by CMUdict, and how each was aligned.

    `suffixed` keeps words whose stop is a suffix (passed, kept), and `negatives` those in n't.
    `three_consonants` keeps words such as next, whose last two consonants are then C1 and C2.
    """
    phones = english_phones(annotations)
    entries = pl.DataFrame(
        [_entry(label) for label in annotations.words["label"].unique()], _LEXICON, orient="row"
    )
    words = annotations.words.rename({"start": "word_start", "end": "word_end"}).join(
        entries.filter(~pl.col("known") | pl.col("cluster").is_not_null()), on="label"
    )
    most, too_many = (3, "four") if three_consonants else (2, "three")
    pair = (pl.col("c1") + pl.col("c2")).str.to_lowercase()
    wanted = pl.col("cluster").is_in(list(clusters)) | pair.is_in(list(clusters))
    found = (
        Found(words)
        .without(~pl.col("known"), "the word is not in CMUdict")
        .without(pl.col("consonants") > most, f"the word ends in {too_many} or more consonants")
        .without(~wanted, "its cluster is not among those looked for")
    )
    if not suffixed:
        found = found.without(
            pl.col("morphology").is_in(["past", "semiweak"]), "its stop is a suffix, as in passed"
        )
    if not negatives:
        found = found.without(pl.col("morphology") == "negative", "the word ends in n't")
    tokens = _realisations(found.tokens, phones).join(
        annotations.utterances.select("utterance", "speaker"), on="utterance"
    )
    pairs = [f"{stop} {phone}" for stop, phones in _NEUTRALISING.items() for phone in phones]
    tokens = tokens.sort("utterance", "word_start").select(
        token_id(pl.col("word_start")).alias("token"),
        *("utterance", "speaker", "word", "cluster", "reduced"),
        *("previous", "following", "stress", "morphology", "listed_reduced"),
        pl.format("{} {}", "c2", "following").is_in(pairs).alias("neutralising"),
        *(f"{part}_{edge}" for part in ("C1", "C2", "CC", "word") for edge in ("start", "end")),
    )
    return replace(
        found.narrowed(tokens, "its aligned phones fit neither form of the word"),
        description="Tokens were words that end, by CMUdict, in a vowel"
        f"{', at most one more consonant' if three_consonants else ''} and one of "
        f"/{' '.join(clusters)}/, {'with' if suffixed else 'without'} those whose stop is a suffix "
        f"and {'with' if negatives else 'without'} those in n't. A token counted as reduced if it "
        "was aligned without its final stop.",
        caveat=f"Reduction labels come from {aligner(annotations.utterances)} and not from "
        "listeners, unless the alignment was corrected by hand.",
    )


def check_labels(tokens: pl.DataFrame) -> None:
    """Refuse an alignment whose dictionary, and not the speech, decided which words reduce."""
    unlisted = tokens.filter(~pl.col("listed_reduced"))
    if unlisted.height >= _SIZEABLE and unlisted["reduced"].sum() * _SIZEABLE < unlisted.height:
        words = tokens.filter("reduced")["word"].value_counts(sort=True)["word"]
        raise InputError(
            f"Only {unlisted['reduced'].sum()} of {unlisted.height:,} tokens are reduced outside "
            "the words that CMUdict itself lists without their stop, so the label would be a word "
            f"list (reduced here: {listing(words)}).\n"
            "The corpus must be aligned with reduced variants: give the aligner's dictionary each "
            "word both with and without its final stop, then ingest the new TextGrids. "
            "This does so: embstore align CORPUS --out aligned"
        )


def _entry(label: str) -> tuple[object, ...]:
    word = lexicon.spelling(label)
    cluster = lexicon.final_cluster(word)
    if cluster is None:
        return label, word, bool(lexicon.pronunciations(word)), *[None] * 8
    return (
        *(label, word, True, "".join(cluster.phones).lower(), *(None, *cluster.phones)[-3:]),
        *(len(cluster.phones), cluster.stress, cluster.morphology, cluster.listed_reduced),
    )


def _realisations(words: pl.DataFrame, phones: pl.DataFrame) -> pl.DataFrame:
    """The words that were aligned as vowel + C1 + C2 or as vowel + C1, with their parts' times."""
    word = ("utterance", "word_start")

    def back(column: str, steps: int) -> pl.Expr:
        return pl.col(column).shift(steps).over(word)

    def c1_at(steps: int) -> pl.Expr:
        """Whether C1 is this far back, after the vowel and any third consonant."""
        before, earlier = back("phone", steps + 1), back("phone", steps + 2)
        in_place = (
            pl.when(pl.col("c0").is_null())
            .then(before.is_in(list(VOWELS)))
            .otherwise((before == pl.col("c0")) & earlier.is_in(list(VOWELS)))
        )
        return (back("phone", steps) == pl.col("c1")) & in_place

    canonical, reduced = (pl.col("phone") == pl.col("c2")) & c1_at(1), c1_at(0)
    return (
        phones_of_words(phones, words.drop("label"))
        .with_columns(
            fits=canonical | reduced,
            reduced=reduced,
            previous=pl.when(reduced).then(back("phone", 1)).otherwise(back("phone", 2)),
            C1_start=pl.when(reduced).then("start").otherwise(back("start", 1)),
            C1_end=pl.when(reduced).then("end").otherwise(back("end", 1)),
            C2_start=pl.when(~reduced).then("start"),
            C2_end=pl.when(~reduced).then("end"),
        )
        .filter(pl.struct(word).is_last_distinct())
        .filter("fits")
        .with_columns(CC_start="C1_start", CC_end="end")
    )
