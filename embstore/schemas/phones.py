"""Phone labels. Inside embstore, English phones are ARPAbet without stress."""

import polars as pl

VOWELS = frozenset("AA AE AH AO AW AY EH ER EY IH IY OW OY UH UW".split())
CONSONANTS = frozenset("B CH D DH F G HH JH K L M N NG P R S SH T TH V W Y Z ZH".split())
PHONES = VOWELS | CONSONANTS

SILENCES = frozenset({"", "sil", "sp", "<sil>", "<eps>", "<p:>"})
"""Labels of intervals without speech, in lower case. The tables leave such intervals out."""

UNKNOWN_SPEECH = "SPN"
"""What aligners write for a word that is not in their dictionary."""


def to_arpabet(label: pl.Expr) -> pl.Expr:
    return label.str.to_uppercase().str.strip_chars_end("012")
