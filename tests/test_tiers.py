"""Which tiers are taken for what and for whom, and what a bad interval costs."""

import random
import re
import unicodedata

import pytest

from embstore import InputError
from embstore.ingest.corpora import records
from embstore.ingest.corpora.formats import textgrid as praat
from embstore.tokens.finders import find
from tests.support.corpora import noise
from tests.support.formats import FORMATS, Take, coraal_transcript, eaf, textgrid, write
from tests.test_formats import HERE, read, silence, stereo

WORDS = [(0.1, 0.5, "last"), (0.5, 0.9, "one")]
PHONES = [(0.1, 0.3, "L"), (0.3, 0.5, "S"), (0.5, 0.9, "W")]
LINE = [(0.1, 0.9, "last one")]
YES, Y = [(1.2, 1.6, "yes")], [(1.2, 1.6, "Y")]
HER, HIM = "ROC_se0_ag3_f_02", "ROC_se0_ag3_m_01"


def grid(tiers, name="ann/a", seconds=2):
    path = write(HERE / f"{name}.TextGrid", textgrid(tiers, seconds))
    silence(path.with_suffix(".wav"), seconds)


def elan(tiers, edit=str):
    silence(write(HERE / "a.eaf", edit(eaf(tiers))).with_suffix(".wav"), 2)


def said(corpus):
    """Each speaker's words, or else their text."""
    rows = corpus.utterances.join(corpus.words, on="utterance", how="left", maintain_order="left")
    return " ".join(f"{r['speaker']}:{r['label'] or r['text']}" for r in rows.iter_rows(named=True))


@pytest.mark.parametrize(
    ("tiers", "expected", "ignored"),
    [
        ({"words": WORDS, "target-word": WORDS[:1]}, "ann:last ann:one", "target-word"),
        ({"words": WORDS, "odd - word": [(0.1, 0.5, "T1")]}, "ann:last ann:one", "odd - word"),
        ({"words": WORDS, "word_class": WORDS}, "ann:last ann:one", "word_class"),
        ({"Al - word": WORDS, "Al - phone": PHONES, "x-word": WORDS}, "Al:last Al:one", "x-word"),
        ({"MFA - words": WORDS, "MFA - phones": PHONES}, "ann:last ann:one", None),
        ({"words": WORDS, "Bob - words": YES}, "ann:last ann:one Bob:yes", None),
        ({"Al - word": WORDS, "PS - word": YES}, "Al:last Al:one PS:yes", None),
        (
            {"A - word": YES, "Key - word": WORDS, "Key - phone": PHONES},
            "A:yes Key:last Key:one",
            None,
        ),
        ({"Al_words": WORDS, "Al_phones": PHONES}, "Al:last Al:one", None),
        ({"word - Al": WORDS, "word - Bo": YES, "notes": Y}, "Al:last Al:one Bo:yes", "notes"),
        ({"Al": LINE, "transcript": WORDS}, "Al:last Al:one", None),
        ({"phrase": LINE, "transcript": WORDS, "segment": PHONES}, "ann:last ann:one", "phrase"),
        ({"transcript - Bo": YES, "segments - Bo": Y}, "Bo:yes", None),
        ({"transcript": WORDS}, "ann:last ann:one", None),
        ({"words": WORDS, "segments": [(0.1, 0.9, "s1")]}, "ann:last ann:one", "segments"),
        ({"words": WORDS, "phones": PHONES, "ph": PHONES}, "ann:last ann:one", "ph"),
        ({"ref@Al": LINE, "tx@Al": LINE, "wd@Al": WORDS}, "Al:last Al:one", "ref@Al"),
    ],
)
def test_tiers_are_taken_by_convention_and_reported(tiers, expected, ignored):
    grid(tiers)
    corpus = read()
    assert said(corpus) == expected
    taken, _, rest = corpus.notes[0].partition("Ignored: ")
    assert rest.startswith(f'"{ignored}') if ignored else not rest
    assert all((f'"{name}"' in taken) != (f'"{name}"' in rest) for name in tiers)


def test_two_versions_of_a_tier_need_a_choice():
    grid({"auto - words": WORDS, "manual - words": WORDS[:1]})
    with pytest.raises(InputError, match=r"two tiers.*--word-tier"):
        read()
    assert said(read(word_tier="manual - words")) == "ann:last"
    grid({"words": WORDS, "phones": PHONES, "v2 - words": WORDS, "v2 - phones": PHONES[:1]})
    with pytest.raises(InputError, match=r"two tiers.*--word-tier"):
        read()
    assert read(word_tier="words", phone_tier="phones").phones.height == 3
    assert read(word_tier="v2 - words", phone_tier="v2 - phones").phones.height == 1


def test_an_affix_that_all_folders_share_is_no_speaker():
    for name in ("ann/1", "bob/2"):
        grid({"S1 - words": YES, "S1 - phones": Y}, name)
    assert said(read()) == "ann:yes bob:yes"
    assert said(read(speaker=r"(\d)\.wav")) == "1:yes 2:yes"
    assert said(read(speaker_tiers=("S1",))) == "S1:yes S1:yes"


def test_an_affix_that_the_paths_bear_out_is_a_speaker():
    for name in ("day1/ann_1", "day2/ann_2"):
        grid({"Ann - words": YES}, name)
    assert said(read()) == "Ann:yes Ann:yes"


def test_a_tier_that_may_be_a_speaker_is_not_dropped_unasked():
    grid({"Al - words": WORDS, "Bo": YES})
    with pytest.raises(InputError, match=r"--speaker-tier 'Bo'.*--word-tier 'words'"):
        read()
    assert said(read(speaker_tiers=("Bo",))) == "Al:last Al:one Bo:yes"
    assert said(read(word_tier="words")) == "Al:last Al:one"


@pytest.mark.parametrize(
    ("tiers", "expected"),
    [
        ({("Al", "Al"): LINE, ("Bo", ""): YES, ("notes", ""): YES}, "Al:last one Bo:yes"),
        ({("words", "Al"): WORDS, ("speech", "Bo"): YES}, "Al:last Al:one Bo:yes"),
        ({("speech", "Al"): LINE, ("translation", "Al"): YES}, "Al:last one"),
        ({("A_phrase-segnum-en", "Al"): YES, ("A_word", "Al"): WORDS}, "Al:last Al:one"),
    ],
)
def test_elans_speakers_are_all_read(tiers, expected):
    elan(tiers)
    assert said(read()) == expected


def test_elans_tier_without_a_participant_is_asked_about():
    elan({("speech", "Al"): LINE, ("default", ""): YES})
    with pytest.raises(InputError, match="--speaker-tier 'speech' --speaker-tier 'default'"):
        read()


def test_elans_references_are_no_text_and_untimed_words_are_no_words():
    def child(name, parent, *labels):
        annotations = (
            f'<ANNOTATION><REF_ANNOTATION ANNOTATION_ID="{name}{n}" ANNOTATION_REF="{parent[1]}">'
            f"<ANNOTATION_VALUE>{label}</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION>"
            for n, label in enumerate(labels)
        )
        return f'<TIER TIER_ID="{name}" PARENT_REF="{parent[0]}">{"".join(annotations)}</TIER>'

    reference = {("ref", "Al"): [(0.1, 0.9, "story_1")]}
    elan(reference)
    with pytest.raises(InputError, match="no word or phone tier"):
        read()
    children = child("word", ("tx", "tx0"), "a", "b") + child("tx", ("ref", "a0"), "a b")
    elan(reference, lambda text: text.replace("</TIME_ORDER>", f"</TIME_ORDER>{children}"))
    assert said(read()) == "Al:a b"
    with pytest.raises(InputError, match="no times of its own"):
        read(word_tier="word")


def test_names_and_labels_have_one_unicode_form():
    apart = unicodedata.normalize("NFD", "José")
    silence(HERE / f"{apart}.wav", 2)
    write(HERE / "José.TextGrid", textgrid({f"{apart} - words": [(0, 1, apart)]}, 2))
    assert said(read()) == "José:José" and read().utterances["recording"][0] == "José"


@pytest.mark.parametrize("format", ["kaldi", "lhotse"])
def test_a_manifest_finds_decomposed_names_and_gives_composed_labels(format):
    apart = unicodedata.normalize("NFD", "José")
    FORMATS[format](HERE.absolute(), [Take("a", apart, noise(1), [(0.1, 0.5, apart)], [])])
    assert said(read()) == "José:José" and read().utterances["text"][0].lower() == "josé"


def test_overlap_goes_by_words_and_by_channel():
    tiers = {"Al - words": [(0, 0.5, "a"), (0.7, 1, "b"), (1.4, 2, "c")]}
    tiers["Bo - words"] = [(0.48, 0.72, "in"), (1.5, 1.7, "over")]
    write(stereo(HERE / "a.wav").with_suffix(".TextGrid"), textgrid(tiers, 2))
    assert read().utterances["overlapped"].to_list() == [False, True, False, True]
    assert sorted(find(read(), "words").tokens["word"]) == ["a", "b", "in"]
    assert not read(channel_per_speaker=True).utterances["overlapped"].any()


def test_overlap_in_a_table_is_what_a_plain_loop_finds():
    chance = random.Random(0)
    starts = chance.sample(range(3000), 120)
    rows = [(chance.choice("abc"), s / 10, (s + chance.randint(1, 30)) / 10) for s in starts]
    silence(HERE / "a.wav", 310)
    lines = (f"a.wav,{speaker},{start},{end}" for speaker, start, end in rows)
    write(HERE / "t.csv", "\n".join(["audio,speaker,start,end", *lines]))
    expected = [
        any(who != speaker and min(end, b) - max(start, a) > 0.05 for who, a, b in rows)
        for speaker, start, end in rows
    ]
    assert read().utterances["overlapped"].to_list() == expected and 30 < sum(expected) < 100


def test_a_bad_interval_costs_its_utterance_whose_voice_still_overlaps():
    words = [(0, 0.5, "a"), (2, 3, "b"), (2.9, 3.5, "c"), (5, 6, "d"), (8.5, 9.5, "e")]
    grid({"Al - words": words, "Bo - words": [(2.2, 2.6, "f")]}, seconds=9)
    corpus = read()
    assert said(corpus) == "Al:a Al:d Bo:f"
    assert corpus.utterances["overlapped"].to_list() == [False, False, True]
    causes = [re.search(r'"\w" at \S+ s \w+', each.cause)[0] for each in corpus.failures]
    assert causes == ['"c" at 2.900 s overlaps', '"e" at 8.500 s runs']


def test_annotations_of_longer_audio_fail_as_a_whole():
    grid({"words": [(n, n + 0.5, "a") for n in range(60)]}, seconds=40)
    with pytest.raises(InputError, match=r"20 of its 60 utterances.*other audio"):
        read()


@pytest.mark.parametrize("slip", ["-1", "9.5", "30"])
def test_buckeyes_times_out_of_order_cost_an_utterance(slip):
    silence(HERE / "s0101a.wav", 31)
    rows = "-1 {B_TRANS},1 <SIL>,2 a,9 <SIL>,10 b,? c,12 d,13 e,20 <IVER>,21 f".replace("?", slip)
    write(HERE / "s0101a.words", "#\n" + rows.replace(" ", " 1 ").replace(",", "\n"))
    corpus = read()
    assert said(corpus) == "s01:a s01:f"
    assert all("line 7" in each.cause for each in corpus.failures) and corpus.failures


def test_kaldis_bad_segments_fail_alone():
    silence(HERE / "a.wav", 3.99)
    write(HERE / "wav.scp", "a a.wav")
    segments = "ok a 0 1,back a 2 1.5,trim a 3 4.4,far a 3.5 4.6,text a x 1,lost b 0 1,ctm a 2 3"
    write(HERE / "segments", segments.replace(",", "\n"))
    write(HERE / "ctm", "ok 1 0 0.5 so\nctm 1 0.8 0.5 long")
    corpus = read()
    assert corpus.utterances.select("utterance", "end").rows() == [("ok", 1), ("trim", 4)]
    assert sorted(each.item for each in corpus.failures) == ["b", "back", "ctm", "far", "text"]


def interview(lines, tiers=None):
    silence(write(HERE / f"{HER}_2.txt", coraal_transcript(lines)).with_suffix(".wav"), 4)
    if tiers:
        write(HERE / f"{HER}_2.TextGrid", textgrid(tiers, 4))


def test_what_an_aligner_made_of_coraals_noises_goes_with_them():
    lines = [(HER, 0.1, "last one", 0.9), (HER, 0.9, "<laugh>", 2), (HER, 2, "So Al", 3)]
    words = [*WORDS, (1, 1.9, "<unk>"), (2, 2.5, "so"), (2.5, 3, "RDX"), (3.5, 3.8, "stray")]
    interview(lines, {f"{HER} - words": words, f"{HER} - phones": [(1, 1.9, "spn")]})
    corpus = read()
    assert corpus.words["label"].to_list() == ["last", "one", "so", "RDX"]
    assert corpus.phones.is_empty() and corpus.utterances["redacted"].to_list() == [False, True]
    assert ['"stray" at 3.500 s' in each.cause for each in corpus.failures] == [True]


def test_an_aligners_brackets_are_no_overlap_in_coraal():
    grid({f"{HER} - words": [(0, 1, "[bracketed]")]}, f"{HER}_2")
    assert read().utterances["overlapped"].to_list() == [False]


def test_a_bad_line_of_coraal_fails_alone():
    interview(
        [(HER, 0, "One.", 1), (HER, 2, "Two.", 1.5), (HER, 3, "Three.", 4), (HER, 1.2, "Cut.", "")]
    )
    assert read().utterances["text"].to_list() == ["One.", "Three."]
    assert [each.item for each in read().failures] == [
        f"{HER}_2_{HER}_000{ms}" for ms in (1200, 2000)
    ]


def test_coraals_metadata_names_second_interviewees():
    interview([(HER, 0, "I.", 1), (HIM, 1, "Me too.", 2), ("ROC_int_01", 2, "Who?", 3)])
    assert HIM in read().notes[-1]
    rows = [f"{HER}\t{HER}_2\tyes", f"{HIM}\t{HER}_2\tno"]
    write(HERE / "ROC_metadata.txt", "\n".join(["CORAAL.Spkr\tCORAAL.File\tPrimary.Spkr", *rows]))
    assert read().utterances["interviewee"].to_list() == [True, True, False]


def test_a_textgrid_over_a_limit_is_refused_unread(monkeypatch):
    grid({"words": WORDS})
    monkeypatch.setattr(praat, "MAX_INTERVALS", 3)
    with pytest.raises(InputError, match="limit of 3 intervals"):
        read()
    with (HERE / "ann/a.TextGrid").open("ab") as file:
        file.truncate(records.MAX_TIERED_BYTES + 1)
    with pytest.raises(InputError, match="limit of 100 MiB"):
        read()
