"""Words and phones, tied to each other and to their neighbours. See docs/phones.md."""

from itertools import accumulate

import polars as pl

from embstore.english import lexicon
from embstore.english.phones import (
    BRIEF_SILENCE,
    CLOSURES,
    CONSONANTS,
    FLAP,
    GLOTTAL_STOP,
    PHONE_SETS,
    SYLLABICS,
    UNKNOWN_SPEECH,
    VOWELS,
    sound_of,
)
from embstore.schemas.errors import InputError, listing
from embstore.tokens.annotations import Annotations

PAUSE = "pause"

_GAP_SECONDS = 0.001
ADJOINS = (pl.col("utterance").shift(1) == pl.col("utterance")) & (
    pl.col("start") - pl.col("end").shift(1) < _GAP_SECONDS
)
"""Whether an interval follows the one before it with no silence between them."""

_MOST_FOREIGN = 0.05
"""The share of labels that may be typing slips or a corpus's own additions."""

_RELEASES = [f"{closure} {stop}" for closure, stop in CLOSURES.items()] + ["TCL CH", "DCL JH"]

_phone = pl.col("phone")


def english_phones(annotations: Annotations) -> pl.DataFrame:
    """The phones in order, with `phone` in ARPAbet and the `following` phone or pause."""
    if annotations.phones.is_empty() or annotations.words.is_empty():
        raise InputError(
            "These tokens need aligned words and phones, and the corpus has none. Align it with "
            "embstore align CORPUS --out aligned, then run embstore ingest aligned."
        )
    phones = _sounds(annotations).with_columns(run=(~ADJOINS.fill_null(False)).cum_sum())
    if phones["phone"].is_in([*CLOSURES, GLOTTAL_STOP, FLAP]).any():
        phones = _whole_stops(_in_words(phones, annotations.words))
    phones = _with_schwas(phones.filter(_phone != BRIEF_SILENCE))
    follows = pl.col("run").shift(-1) == pl.col("run")
    return phones.select(
        *annotations.phones.columns,
        "phone",
        following=pl.when(follows).then(_phone.shift(-1)).otherwise(pl.lit(PAUSE)),
    )


def phones_of_words(phones: pl.DataFrame, words: pl.DataFrame) -> pl.DataFrame:
    """Each word's phones, by their middles, in order and with the word's columns.

    A phone that two words share, as TIMIT has it in "last time", comes once for each.
    """
    phones = phones.with_columns(middle=(pl.col("start") + pl.col("end")) / 2)
    rows = phones.select("utterance", "middle").with_row_index("row")

    def row_at(edge: str, *, forward: bool) -> pl.Series:
        return (
            words.select("utterance", middle=edge)
            .with_row_index("order")
            .sort("middle")
            .join_asof(
                rows,
                on="middle",
                by="utterance",
                strategy="forward" if forward else "backward",
                allow_exact_matches=forward,
                check_sortedness=False,
            )
            .sort("order")["row"]
        )

    words = words.sort("utterance", "word_start")
    first, last = row_at("word_start", forward=True), row_at("word_end", forward=False)
    pairs = (
        words.with_columns(_row=pl.int_ranges(first, last + 1)).explode("_row").drop_nulls("_row")
    )
    own = pairs.drop("utterance", "_row")
    return phones[pairs["_row"]].hstack(
        own.rename({name: f"{name}_right" for name in own.columns if name in phones})
    )


def _sounds(annotations: Annotations) -> pl.DataFrame:
    """Read each recording's labels in the phone set that knows most of them.

    A store may hold several corpora, and "D" or "S" is another sound in SAMPA than in ARPAbet.
    """
    recordings = annotations.utterances.select("utterance", "recording")
    phones = annotations.phones.join(recordings, on="utterance")
    readings = pl.DataFrame(
        [
            (label, rank, sound_of(label, name))
            for label in phones["label"].unique()
            for rank, name in enumerate(PHONE_SETS)
        ],
        {"label": pl.String, "set": pl.Int64, "phone": pl.String},
        orient="row",
    )
    chosen = (
        phones.group_by("recording", "label")
        .len()
        .join(readings, on="label")
        .group_by("recording", "set")
        .agg(known=pl.col("len").filter(_phone.is_not_null()).sum())
        .sort("known", pl.col("known").sum().over("set"), -pl.col("set"))
        .unique("recording", keep="last")
    )
    phones = phones.join(chosen, on="recording").join(readings, on=["label", "set"])
    foreign = phones.filter(_phone.is_null())["label"]
    if len(foreign) > _MOST_FOREIGN * phones.height:
        commonest = foreign.value_counts().sort("count", "label", descending=True)["label"]
        raise InputError(
            f"These tokens need English phones in {listing(PHONE_SETS)} or TIMIT's set, and the "
            f"corpus has {listing(commonest, 8)}. If it is English, realign it with embstore "
            "align. If not, give the tokens as a table."
        )
    return phones.select(*annotations.phones.columns, _phone.fill_null(UNKNOWN_SPEECH)).sort(
        "utterance", "start", "end", "label"
    )


def _in_words(phones: pl.DataFrame, words: pl.DataFrame) -> pl.DataFrame:
    """Add the word that each phone is in, or the earlier if two share it."""
    spans = words.select("utterance", word="label", word_start="start", word_end="end")
    numbered = phones.with_row_index("number")
    owners = phones_of_words(numbered, spans).unique("number", keep="first")
    return numbered.join(
        owners.select("number", "word", "word_start"),
        on="number",
        how="left",
        maintain_order="left",
    )


def _whole_stops(phones: pl.DataFrame) -> pl.DataFrame:
    """Name flaps and glottal stops by their word, and join each closure to its release."""
    stop = _stops_meant(phones)
    same_word = pl.col("word_start").eq_missing(pl.col("word_start").shift(1))
    within_word = (same_word & (pl.col("run") == pl.col("run").shift(1))).fill_null(False)
    glottal = _phone == GLOTTAL_STOP
    phones = phones.with_columns(
        glottal=glottal,
        phone=pl.when(_phone == FLAP)
        .then(stop.fill_null("D"))
        .when(glottal)
        .then(
            pl.when(within_word & (stop == "T")).then(pl.lit("T")).otherwise(pl.lit(BRIEF_SILENCE))
        )
        .otherwise(_phone),
    )
    released = pl.concat_str(_phone.shift(1), _phone, separator=" ").is_in(_RELEASES)
    reinforced = pl.col("glottal").shift(1) & (_phone.shift(1) == "T") & _phone.is_in(["TCL", "T"])
    continues = within_word & (released | reinforced).fill_null(False)
    return (
        phones.group_by((~continues).cum_sum().alias("stop"), maintain_order=True)
        .agg(
            pl.col("utterance", "start", "run").first(),
            pl.col("end", "phone").last(),
            pl.col("label").str.join(" "),
        )
        .with_columns(_phone.replace(CLOSURES))
    )


def _stops_meant(phones: pl.DataFrame) -> pl.Series:
    """For each flap and glottal stop, the T or D that CMUdict has at its place in the word."""
    word, vowel = ("utterance", "word_start"), _phone.is_in([*VOWELS, *SYLLABICS])
    before = vowel.cum_sum().over(word)
    places = phones.select(
        "word", before=before, after=vowel.sum().over(word) - before, flap=_phone == FLAP
    ).with_columns(pl.when(phones["phone"].is_in([FLAP, GLOTTAL_STOP])).then("word"))
    distinct = places.drop_nulls().unique()
    meant = pl.Series([_alveolar_stop(*place) for place in distinct.rows()], dtype=pl.String)
    return places.join(
        distinct.with_columns(stop=meant), on=places.columns, how="left", maintain_order="left"
    )["stop"]


def _alveolar_stop(word: str, before: int, after: int, flap: bool) -> str | None:
    """The T or D with the most nearly so many vowels before and after it, or the later of two."""
    main = next(iter(lexicon.pronunciations(lexicon.spelling(word))), ())
    counts = list(accumulate(int(phone not in CONSONANTS) for phone in main))
    stops = [
        (abs(count - before) + abs(counts[-1] - count - after), phone)
        for count, phone in zip(counts, main, strict=True)
        if phone in ("T", "D")
    ]
    distance, stop = min(reversed(stops), key=lambda each: each[0], default=(0, None))
    return stop if flap or distance <= 1 else None  # A glottal stop may just part two vowels.


def _with_schwas(phones: pl.DataFrame) -> pl.DataFrame:
    """Spell a syllabic consonant as CMUdict does, with a vowel before it that takes no time."""
    phones = phones.with_row_index("order")
    schwas = phones.filter(_phone.is_in(list(SYLLABICS))).with_columns(
        phone=pl.lit("AH"), end="start"
    )
    both = pl.concat([schwas, phones.with_columns(_phone.replace(SYLLABICS))])
    return both.sort("order", maintain_order=True)
