"""Any words, in any language, with their neighbours and their phones."""

import polars as pl

from embstore.tokens.annotations import Annotations
from embstore.tokens.found import Found
from embstore.tokens.neighbours import as_tokens, matches, unmatched, with_neighbours
from embstore.tokens.segments import phones_of_words

PART = "word"


def find_tokens(annotations: Annotations, *, pattern: str = ".*") -> Found:
    """Words whose label, in lower case, fits `pattern`."""
    words = annotations.words.with_columns(pl.col("label").str.to_lowercase())
    chosen = with_neighbours(words, "words").filter(matches("label", pattern))
    # A recogniser may give a word no length. It would have the id of the word after it.
    found = Found(chosen, unmatched(words["label"].alias("word"), pattern)).without(
        pl.col("end") <= pl.col("start"), "no length"
    )
    tokens = as_tokens(found.tokens, annotations.utterances, "word")
    spans = tokens.select("token", "utterance", "word_start", "word_end")
    said = (
        phones_of_words(annotations.phones.sort("utterance", "start"), spans)
        .group_by("token")
        .agg(phones=pl.col("label").str.join(" "))
    )
    return Found(
        tokens.join(said, on="token", how="left", maintain_order="left"),
        found.dropped,
        description=f'Tokens were the words that match "{pattern}".',
    )
