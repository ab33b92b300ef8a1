"""Any phones, in any language, with their neighbours and their word."""

import polars as pl

from embstore.english.phones import is_noise
from embstore.schemas.tables import INTERVALS
from embstore.tokens.annotations import Annotations
from embstore.tokens.found import Found, aligner
from embstore.tokens.neighbours import as_tokens, matches, unmatched, with_neighbours
from embstore.tokens.segments import english_phones, phones_of_words

PART = "phone"

_PLACE = ["utterance", "start", "end"]


def find_tokens(
    annotations: Annotations, *, pattern: str = ".*", word: str | None = None, arpabet: bool = False
) -> Found:
    """Phones whose label fits `pattern`, within words that fit `word`.

    `arpabet` reads English labels of any phone set as ARPAbet without stress, and keeps the
    `original`.
    """
    phones = annotations.phones.select(INTERVALS.names())
    if arpabet:
        phones = english_phones(annotations).select(
            "utterance", "start", "end", label="phone", original="label"
        )
    phones = with_neighbours(phones, "phones")
    # The vowel that `arpabet` puts before a syllabic consonant takes no time, and is no token.
    chosen = phones.filter(matches("label", pattern), pl.col("end") > pl.col("start")).join(
        _words_of(phones, annotations.words),
        on=_PLACE,
        how="left",
        maintain_order="left",
    )
    dropped = unmatched(phones["label"].alias("phone"), pattern)
    if word is not None:
        dropped = dropped or unmatched(chosen["word"], word)
        chosen = chosen.filter(matches("word", word))
    within = f' in words that match "{word}"' if word else ""
    noises = [label for label in chosen["label"].unique() if is_noise(label)]
    return Found(
        as_tokens(chosen, annotations.utterances, "phone"),
        dropped,
        description=f'Tokens were the phones that match "{pattern}"{within}.',
        caveat=f"Phone labels are the alignment's: those of {aligner(annotations.utterances)}, "
        "unless it was made or corrected by hand.",
    ).without(pl.col("phone").is_in(noises), "noise or unknown speech")


def _words_of(phones: pl.DataFrame, words: pl.DataFrame) -> pl.DataFrame:
    words = words.select(
        "utterance", word=pl.col("label").str.to_lowercase(), word_start="start", word_end="end"
    )
    place = pl.struct("utterance", "word_start")
    first, last = place.is_first_distinct(), place.is_last_distinct()
    position = (
        pl.when(first & last)
        .then(pl.lit("only"))
        .when(first)
        .then(pl.lit("initial"))
        .when(last)
        .then(pl.lit("final"))
        .otherwise(pl.lit("medial"))
    )
    owned = phones_of_words(phones, words).select(
        *_PLACE, "word", "word_start", "word_end", position=position
    )
    return owned.unique(_PLACE, keep="first")  # A phone that two words share is the earlier one's.
