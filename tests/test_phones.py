"""The decisions of docs/phones.md."""

import pytest

from embstore import InputError
from embstore.english.phones import PHONE_SETS, sound_of
from embstore.ingest.corpora import read_corpus
from embstore.tokens.finders import find
from tests.support.corpora import align, write_aligned


def corpus_of(root, *recordings):
    for number, words in enumerate(recordings):
        write_aligned(root / f"{number}.wav", 2, align(words, phone_seconds=0.1))
    return read_corpus(root)


@pytest.mark.parametrize(
    ("words", "reduced", "c1", "cc_end", "following"),
    [
        (["last:l ae s tcl t"], False, (0.3, 0.4), 0.6, "pause"),
        (["last:l ae s tcl", "day:dcl d ey"], False, (0.3, 0.4), 0.5, "D"),
        (["last:l ae s t"], False, (0.3, 0.4), 0.5, "pause"),
        (["last:l ae s", "time:tcl t ay m"], True, (0.3, 0.4), 0.4, "T"),
        (["kept:k eh pcl p tcl"], False, (0.3, 0.5), 0.6, "pause"),
        (["want:w aa n q"], False, (0.3, 0.4), 0.5, "pause"),
        (["want:w aa n q tcl t"], False, (0.3, 0.4), 0.7, "pause"),
        (["want:w ɑ n ʔ"], False, (0.3, 0.4), 0.5, "pause"),
        (["and:q ae n", "all:q ao l"], True, (0.3, 0.4), 0.4, "AO"),
        (["and:ae n q"], True, (0.2, 0.3), 0.3, "pause"),
        (["and:ae n dx", "all:ao l"], False, (0.2, 0.3), 0.4, "AO"),
        (["want:w ah nx", "a:ax"], True, (0.3, 0.4), 0.4, "AH"),
        (["want:w ɐ ɾ̃", "a:ə"], True, (0.3, 0.4), 0.4, "AH"),
        (["and:en"], True, (0.1, 0.2), 0.2, "pause"),
        (["and:n= d", "the:D @"], False, (0.1, 0.2), 0.3, "DH"),
    ],
)
def test_narrow_transcriptions(tmp_path, words, reduced, c1, cc_end, following):
    tokens = find(corpus_of(tmp_path, words), "ccr", suffixed=True).tokens
    columns = tokens.select("reduced", "C1_start", "C1_end", "CC_end", "following")
    assert columns.rows() == [(reduced, *c1, cc_end, following)]


def test_each_recording_is_read_in_its_own_set_and_keeps_its_labels(tmp_path):
    corpus = corpus_of(tmp_path, ["best:B EH1 S T", "so:S OW1"], ["best:b E s t", "show:S @U"])
    assert find(corpus, "ccr").tokens["following"].to_list() == ["S", "SH"]
    assert " ".join(corpus.phones["label"]) == "B EH1 S T S OW1 b E s t S @U"


def test_another_language_is_read_and_refused_by_an_english_finder(tmp_path):
    corpus = corpus_of(tmp_path, ["Nacht:n a χ t", "你好:n i˨˩˦ x au˨˩˦"])
    assert corpus.words["label"].to_list() == ["Nacht", "你好"]
    with pytest.raises(InputError, match=r"need English phones.*χ"):
        find(corpus, "ccr")


def test_all_of_timits_labels_have_a_sound():
    labels = """aa ae ah ao aw ax ax-h axr ay b bcl ch d dcl dh dx eh el em en eng epi er ey f g gcl
        hh hv ih ix iy jh k kcl l m n ng nx ow oy p pcl q r s sh t tcl th uh uw ux v w y z zh"""
    assert [label for label in labels.split() if not sound_of(label, "ARPAbet")] == []
    assert [sound_of("ʘ", name) for name in PHONE_SETS] == [None] * 3


@pytest.mark.parametrize(
    ("word", "phones"),
    [
        ("waited:w ey dx ix dcl d", "W EY T IH D"),
        ("waited:w ey dx ix dx", "W EY T IH D"),
        ("edited:eh dx ix dx ix d", "EH D IH T IH D"),
        ("audit:ao dx ix q", "AO D IH T"),
        ("today:dx ax dx ey", "T AH D EY"),
        ("react:r iy q ae k t", "R IY AE K T"),
    ],
)
def test_a_flap_is_the_stop_at_its_place_in_the_word(tmp_path, word, phones):
    tokens = find(corpus_of(tmp_path, [word]), "phones", arpabet=True).tokens
    assert " ".join(tokens["phone"]) == phones


@pytest.mark.parametrize("arpabet", [False, True])
def test_unknown_speech_is_no_phone(tmp_path, arpabet):
    found = find(corpus_of(tmp_path, ["a:AH", "<unk>:spn", "x:SPN_S"]), "phones", arpabet=arpabet)
    assert found.tokens["phone"].to_list() == ["AH"]
    assert found.dropped == {"noise or unknown speech": 2}


def test_the_montreal_forced_aligners_phones_of_indian_and_nigerian_english():
    sounds = [sound_of(label, "IPA") for label in "ʈ ʈʲ ʈʷ ɖ ɖʲ ʋ kp ɡb".split()]
    assert sounds == "T T T D D V P B".split()
