import polars as pl
import pytest

from embstore import InputError
from embstore.english.lexicon import pronunciations
from embstore.tokens.finders import find
from embstore.tokens.finders.ccr import check_labels
from tests.support.stores import annotate


def said(word, reduced=False):
    phones = pronunciations(word)[0]
    return f"{word}:{' '.join(phones[:-1] if reduced else phones)}"


def test_tokens_have_their_parts_and_context():
    words = ["Test:T EH1 S T", "and:AH0 N", "", "gift:G IH1 F T", "zzyx:spn"]
    tokens = find(annotate([("ann", words)]), "ccr").tokens
    assert tokens.select("token", "word", "cluster", "reduced", "following", "stress").rows() == [
        ("u0000@100", "test", "st", False, "AH", 1),
        ("u0000@340", "and", "nd", True, "pause", 0),
        ("u0000@520", "gift", "ft", False, "SPN", 1),
    ]
    assert tokens.select(pl.col("^.*_(start|end)$")).rows()[:2] == [
        (0.22, 0.28, 0.28, 0.34, 0.22, 0.34, 0.1, 0.34),
        (0.4, 0.46, None, None, 0.4, 0.46, 0.34, 0.46),
    ]


def test_what_is_left_out_is_counted():
    kept = ["past", "found", "greatest", "went", "camp", "desk"]
    others = ["passed", "kept", "lost", "don't", "next", "cold", "cat"]
    words = [*map(said, kept + others), "zzyx:spn", "test:T EH1 K", "hand:N"]
    corpus = annotate([("ann", words)])
    found = find(corpus, "ccr")
    assert found.tokens["word"].to_list() == kept
    assert found.dropped == {
        "the word is not in CMUdict": 1,
        "the word ends in three or more consonants": 1,
        "its cluster is not among those looked for": 1,
        "its stop is a suffix, as in passed": 3,
        "the word ends in n't": 1,
        "its aligned phones fit neither form of the word": 2,
    }
    more = find(corpus, "ccr", suffixed=True, negatives=True).tokens
    assert more["morphology"].to_list()[6:] == ["past", "semiweak", "semiweak", "negative"]


def test_an_alignment_without_reduced_variants_is_refused():
    ordinary = [("ann", [said("last", reduced=True), said("hand"), said("gift")])] * 60
    with pytest.raises(InputError, match=r"(?s)0 of 120.*last.*aligned with reduced variants"):
        check_labels(find(annotate(ordinary), "ccr").tokens)
    for acceptable in (ordinary[:10], [*ordinary, *[("bob", [said("hand", reduced=True)])] * 9]):
        check_labels(find(annotate(acceptable), "ccr").tokens)


def test_an_unknown_phone_set_is_an_error_and_not_zero_tokens():
    with pytest.raises(InputError, match="ʘ"):
        find(annotate([("ann", ["test:ʘ ǂ ǁ"])]), "ccr")


def test_three_consonants_and_past_forms_are_options():
    words = [said("next"), said("next", True), said("missed", True), said("buzzed"), "next:N EH1 S"]
    corpus = annotate([("ann", words)])
    assert find(corpus, "ccr").tokens.is_empty()
    tokens = find(corpus, "ccr", three_consonants=True).tokens
    assert tokens.select("cluster", "reduced", "C1_start", "CC_end").rows() == [
        ("kst", False, 0.28, 0.4),
        ("kst", True, 0.58, 0.64),
    ]
    past = find(corpus, "ccr", suffixed="true", clusters="st,zd").tokens
    assert past.select("word", "reduced").rows() == [("missed", True), ("buzzed", False)]
