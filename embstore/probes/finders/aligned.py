"""Words and phones, tied to each other and to their neighbours."""

import polars as pl

from embstore.schemas.errors import InputError, listing
from embstore.schemas.phones import PHONES, UNKNOWN_SPEECH, to_arpabet
from embstore.schemas.tables import Annotations

PAUSE = "pause"

_GAP_SECONDS = 0.001
"""Intervals further apart than this have a silence between them."""


def english_phones(annotations: Annotations) -> pl.DataFrame:
    """The phones in order, with `phone` in ARPAbet and the `following` phone or pause."""
    phones = annotations.phones
    if phones.is_empty() or annotations.words.is_empty():
        raise InputError(
            "These tokens need aligned words and phones, and the corpus has none. "
            "Ingest audio with TextGrids that have both tiers."
        )
    labels = phones["label"].value_counts(sort=True).with_columns(phone=to_arpabet(pl.col("label")))
    foreign = labels.filter(~pl.col("phone").is_in([*PHONES, UNKNOWN_SPEECH]))
    if foreign["count"].sum() > 0.05 * phones.height:
        raise InputError(
            f"These tokens need English phones in ARPAbet, and the corpus has "
            f"{listing(foreign['label'], 8)}."
        )
    adjoins = (pl.col("utterance").shift(-1) == pl.col("utterance")) & (
        pl.col("start").shift(-1) - pl.col("end") < _GAP_SECONDS
    )
    return (
        phones.sort("utterance", "start")
        .with_columns(phone=pl.col("label").replace_strict(labels["label"], labels["phone"]))
        .with_columns(
            following=pl.when(adjoins).then(pl.col("phone").shift(-1)).otherwise(pl.lit(PAUSE))
        )
    )


def phones_of_words(phones: pl.DataFrame, words: pl.DataFrame) -> pl.DataFrame:
    """Each phone whose middle lies in one of the words, in order, with that word's columns."""
    return (
        phones.with_columns(middle=(pl.col("start") + pl.col("end")) / 2)
        .join_asof(
            words.sort("utterance", "word_start"),
            left_on="middle",
            right_on="word_start",
            by="utterance",
            check_sortedness=False,
        )
        .filter(pl.col("middle") < pl.col("word_end"))
    )
