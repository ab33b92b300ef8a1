import re
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st

import embstore
from benchmarks.align import boundary_errors, paired_labels, phone_errors
from embstore import InputError
from embstore.ingest.align import aligner, sphinx
from embstore.ingest.align.dictionary import build_dictionary, listed, read_dictionary
from embstore.ingest.align.spelling import words_of
from embstore.ingest.corpora import read_corpus
from embstore.ingest.corpora.formats.coraal import without_markup
from embstore.ingest.demo.espeak import Synthesiser
from embstore.tokens.finders import find
from tests.support import formats
from tests.support.corpora import noise, read_textgrid, write_audio, write_textgrid
from tests.support.docs import commands, example
from tests.support.formats import RATE, WORDS_ONLY, Take, write

SAID = {
    "ann_1": "the best again",
    "ann_2": "my last evening",
    "bob_1": "she gave the most",
}
INTERVIEW = "DCB_se1_ag1_f_01_1"


def spoken(name, text):
    """Synthetic speech with 0.2 s of faint noise on each side, and the times of its words."""
    voice = Synthesiser()
    voice.set_voice("m1", 150, 45)
    said = [listed(word)[0] for word in text.split()]
    wave, times = voice.speak(said)
    wave = np.pad(soxr.resample(wave / 40_000, voice.rate, RATE), RATE // 5)
    wave = wave[: len(wave) // 160 * 160]
    times = [(round(start + 0.2, 3), round(end + 0.2, 3)) for start, end in times]
    ends = np.cumsum([len(phones) for phones in said])
    words = [
        (times[end - len(phones)][0], times[end - 1][1], word)
        for word, phones, end in zip(text.split(), said, ends, strict=True)
    ]
    phones = [(*span, phone) for span, phone in zip(times, sum(said, ()), strict=True)]
    return Take(name, name[:-2], wave + noise(len(wave) / RATE) / 100, words, phones)


@pytest.fixture(scope="module")
def takes():
    return [spoken(name, text) for name, text in SAID.items()]


@pytest.fixture
def corpus(takes):
    formats.transcripts(Path("corpus"), takes)
    return Path("corpus")


@pytest.fixture(scope="module")
def reference(takes, tmp_path_factory, cli):
    root = tmp_path_factory.mktemp("reference")
    formats.transcripts(root / "corpus", takes)
    cli("align", root / "corpus", "--out", root / "aligned")
    return read_corpus(root / "aligned")


@pytest.fixture
def interview(takes):
    """Two speakers on a channel each at 44.1 kHz, in CORAAL's layout."""
    who = ["DCB_se1_ag1_f_01"] * 2 + ["DCB_int_01"]
    texts = ["The best again. <laugh>", "[My last] evening,", "/RD-NAME-2/ gave the most?"]
    lines, waves, time = [], [], 0
    for speaker, text, take in zip(who, texts, takes, strict=True):
        end = round(time + take.seconds - 0.05, 4)
        lines += [(speaker, time, text, end), (speaker, end, "(pause 0.05)", round(end + 0.05, 4))]
        waves.append(take.wave[:, None] * [speaker == who[0], speaker != who[0]])
        time = lines[-1][-1]
    wave = soxr.resample(np.concatenate(waves), RATE, 44_100)
    write_audio(Path(f"DCB/DCB_audio_part01/{INTERVIEW}.wav"), wave, 44_100)
    write(Path(f"DCB/DCB_textfiles/{INTERVIEW}.txt"), formats.coraal_transcript(lines))
    metadata = f"CORAAL.Spkr\tCORAAL.File\tAge.Group\n{who[0]}\t{INTERVIEW}\t-19\n"
    write(Path("DCB/DCB_metadata_2018.10.06.txt"), metadata)
    return Path("DCB")


def textgrids(folder):
    return {path.name: path.read_bytes() for path in Path(folder).rglob("*.TextGrid")}


def edit(path, tier_name, change):
    tiers = read_textgrid(path)
    seconds = tiers[0].intervals[-1].end
    tiers = [
        replace(tier, intervals=change(list(tier.intervals))) if tier.name == tier_name else tier
        for tier in tiers
    ]
    write_textgrid(path, tiers, seconds)


def test_words_are_found_where_they_were_spoken(takes, reference):
    expected = [word for take in takes for word in take.words]
    assert reference.words["label"].to_list() == [label for _, _, label in expected]
    errors = reference.words.select("start", "end").to_numpy() - [word[:2] for word in expected]
    assert np.median(np.abs(errors)) < 0.03
    assert find(reference, "ccr").tokens["word"].to_list() == ["best", "last", "most"]
    assert set(reference.utterances["aligner"]) == {"PocketSphinx"}


def test_digital_silence_is_no_obstacle():
    voice = Synthesiser()
    voice.set_voice("m3", 175, 50)
    words = "his camp makes my jump again".split()
    wave, times = voice.speak([listed(word)[0] for word in words])
    soundfile.write("a.wav", wave, voice.rate)
    said = [sphinx.Word(word, listed(word)) for word in words]
    [result] = sphinx.align_batch(
        [sphinx.Passage("a.wav", None, 0, int(times[-1][1] * RATE), said)]
    )
    assert result.failure is None
    assert abs(result.words[1][0] / RATE - times[3][0]) < 0.05


@pytest.mark.parametrize("format", [*WORDS_ONLY, "timit", "maus"])
def test_every_format_aligns_alike_and_keeps_its_utterances(cli, takes, reference, format):
    if format == "maus":  # Its phones are never read, whatever their set.
        takes = [replace(take, phones=[(0.2, 0.3, "S")]) for take in takes]
    elif format == "timit":
        takes = [replace(take, phones=[]) for take in takes]
    formats.FORMATS[format](Path("corpus"), takes)
    cli("align", "corpus", "--out", "aligned")
    before, after = read_corpus(Path("corpus")), read_corpus(Path("aligned"))
    assert after.utterances.drop("aligner").equals(before.utterances)
    assert after.phones.drop("utterance").equals(reference.phones.drop("utterance"))


def test_an_interview_goes_from_the_manual_to_the_store(cli, interview, tiny_model):
    align, ingest, _ = commands("align.md", "--for ccr")
    cli(*align, "--channel-per-speaker")
    assert not list(Path("aligned").rglob("*.wav"))
    cli(*ingest[:2], "--model", tiny_model())
    store = embstore.open()
    assert store.utterances.drop("aligner").equals(read_corpus(interview).utterances)
    flags = store.utterances.select("interviewee", "overlapped", "redacted", "Age.Group")
    assert flags.rows() == [
        (True, False, False, -19),
        (True, True, False, -19),
        (False, False, True, None),
    ]
    assert read_corpus(Path("aligned")).audio["channel"].to_list() == [0, 0, 1]
    assert store.words["label"].to_list()[-4:] == ["<unk>", "gave", "the", "most"]
    assert embstore.find_tokens(store, "ccr")["word"].to_list() == ["best"]


def test_praat_opens_the_textgrids_and_its_copies_read_the_same(cli, interview):
    parselmouth = pytest.importorskip("parselmouth")
    call = parselmouth.praat.call
    cli("align", interview, "--out", "aligned")
    before, path = read_corpus(Path("aligned")), f"aligned/{INTERVIEW}.TextGrid"
    grid = parselmouth.read(path)
    assert call(grid, "Get number of tiers") == 6
    assert call(grid, "Get tier name", 4) == "DCB_int_01 - words"
    assert call(grid, "Get label of interval", 1, 3) == "best"
    call(grid, "Insert point tier", 1, "ʃ")  # With which Praat saves UTF-16.
    call(grid, "Save as short text file", str(Path(path).resolve()))
    after = read_corpus(Path("aligned"))
    assert after.utterances.equals(before.utterances) and after.phones.equals(before.phones)


def test_an_mp3s_textgrid_sits_right_in_praat(cli, takes):
    take = takes[0]
    parselmouth = pytest.importorskip("parselmouth")
    heard = parselmouth.Sound(str(write_audio(Path("corpus/a.mp3"), take.wave)))
    write_audio(Path("corpus/b.wav"), heard.values[0].astype(np.float32))
    for name in "ab":
        Path(f"corpus/{name}.lab").write_text(SAID[take.name])
    cli("align", "corpus", "--out", "aligned")
    assert parselmouth.read("aligned/a.TextGrid").xmax == pytest.approx(heard.duration, abs=1e-9)
    words = read_corpus(Path("aligned")).words
    mp3, wav = (words.filter(utterance=name).select("start", "end") for name in "ab")
    assert mp3.height == 3
    np.testing.assert_allclose(mp3, wav, atol=0.011)


def test_corrections_are_kept_and_encode_only_new_bounds(cli, interview, tiny_model):
    def ingest():
        cli("ingest", "aligned", "--model", tiny_model())
        store = embstore.open()
        return store, store.index(store.manifest.sets[0]).sort("utterance")["offset"]

    cli("align", interview, "--out", "aligned")
    (first, offsets), path = ingest(), Path(f"aligned/{INTERVIEW}.TextGrid")
    speaker = first.utterances["speaker"][0]
    edit(
        path,
        f"{speaker} - words",
        lambda rows: [r._replace(label=r.label.replace("best", "pest")) for r in rows],
    )
    assert "Kept 1 file that you changed" in cli("align", interview, "--out", "aligned").stdout
    second, same = ingest()
    assert "pest" in second.words["label"] and same.equals(offsets)

    def longer(rows):
        return [rows[0]._replace(end=rows[0].end + 0.02), *rows[2:]]

    edit(path, f"{speaker} - utterances", longer)
    third, moved = ingest()
    assert (moved != offsets).sum() == 1
    assert third.utterances["utterance"].equals(first.utterances["utterance"])


def test_an_interrupted_run_resumes_with_the_same_result(cli, corpus, reference, monkeypatch):
    def one_then_stop(passages):
        yield from sphinx.align_batch(passages[:1])
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("embstore.ingest.align.aligner.align_passages", one_then_stop)
        cli("align", corpus, "--out", "aligned", status=1)
    assert "Run the aligner to its end" in read_corpus(Path("aligned")).failures[0].cause
    assert "(1 from an earlier run)" in cli("align", corpus, "--out", "aligned").stdout
    assert textgrids("aligned") == textgrids(reference.root)


def test_several_processes_give_what_one_does(cli, corpus, reference, monkeypatch):
    monkeypatch.setattr(aligner, "_BATCH_SECONDS", 0.1)
    monkeypatch.setattr(aligner.joblib, "cpu_count", lambda: 2)
    cli("align", corpus, "--out", "aligned")
    assert textgrids("aligned") == textgrids(reference.root)


def test_a_long_utterance_is_aligned_in_pieces(cli, takes, monkeypatch):
    monkeypatch.setattr(sphinx, "_PIECE_FRAMES", 100)
    write_audio(Path("corpus/a.wav"), np.concatenate([take.wave for take in takes]))
    write(Path("corpus/a.txt"), "\n".join(SAID.values()))
    cli("align", "corpus", "--out", "aligned")
    offsets = np.cumsum([0, *(take.seconds for take in takes)])
    starts = [
        offset + w[0] for take, offset in zip(takes, offsets, strict=False) for w in take.words
    ]
    aligned = read_corpus(Path("aligned"))
    assert aligned.utterances.height == 1
    np.testing.assert_allclose(aligned.words["start"], starts, atol=0.15)


def test_what_will_not_align_is_reported_and_gets_no_times(cli, corpus):
    write(corpus / "ann/ann_1.lab", "these are far too many words for so little audio " * 4)
    write(corpus / "ann/ann_2.lab", "")
    write_audio(corpus / "bob/silent.wav", np.zeros(RATE))
    write(corpus / "bob/silent.lab", "hello")
    assert "Aligned 1 of 4" in cli("align", corpus, "--out", "aligned", status=1).stdout
    causes = dict(pl.read_csv("aligned/failures.csv").rows())
    assert "do not fit" in causes["ann_1"] and "no transcript" in causes["ann_2"]
    assert "silent" in causes["silent"]
    aligned = read_corpus(Path("aligned"))
    assert aligned.utterances.height == 4 and set(aligned.phones["utterance"]) == {"bob_1"}
    assert "No aligned words, and so no tokens, in 3 utterances" in aligned.notes[0]


def test_unknown_words_are_listed_and_can_be_corrected(cli, corpus):
    write(corpus / "ann/ann_1.lab", "the besst again")
    assert "CMUdict lacks 1 word: besst" in cli("align", corpus, "--out", "aligned").stdout
    listing = Path("aligned/unknown_words.txt")
    assert re.search(r"besst\tB \w+ S T\n", listing.read_text())
    write(listing, "Besst  p eh1 s t\r\n", "utf-16")
    assert "(2 from an earlier run)" in cli("align", corpus, "--out", "aligned").stdout
    assert read_corpus(Path("aligned")).phones["label"][2] == "P"
    write(listing, "besst b e s t")
    refusal = cli("align", corpus, "--out", "aligned", status=1).stderr
    assert "unknown_words.txt, line 1: E is not ARPAbet" in refusal


def test_another_language_is_refused_before_anything_is_written(cli, corpus):
    for path in corpus.rglob("*.lab"):
        write(
            path, "die Kinder spielen heute draußen, weil das Wetter wirklich wärmer geworden ist"
        )
    assert "only English" in cli("align", corpus, "--out", "aligned", status=1).stderr
    assert not Path("aligned").exists()


def test_a_folder_with_other_work_is_left_alone(cli, corpus):
    write(Path("mine/ann_1.TextGrid"), "mine")
    assert "has other files" in cli("align", corpus, "--out", "mine", status=1).stderr
    assert "corpus itself" in cli("align", corpus, "--out", corpus, status=1).stderr
    cli("align", corpus / "ann", "--out", "aligned")
    assert "another corpus" in cli("align", corpus / "bob", "--out", "aligned", status=1).stderr
    cli("align", corpus / "ann/ann_1.wav", "--out", "aligned")
    assert "1 TextGrid left out" in read_corpus(Path("aligned")).notes[0]


def test_an_alignment_moves_with_its_corpus_or_finds_it_again(cli, corpus):
    cli("align", corpus, "--out", corpus / "aligned")
    assert read_corpus(corpus).words.is_empty()
    corpus.rename("moved")
    assert read_corpus(Path("moved/aligned")).failures == []
    Path("moved/aligned").rename("alone")
    assert "--audio" in cli("align", "alone", "--out", "again", status=1).stderr
    cli("align", "alone", "--audio", "moved", "--out", "again")
    assert textgrids("again") == textgrids("alone")


def test_a_manifests_names_cannot_leave_the_folder(cli, corpus):
    write(corpus / "t.csv", f"audio,recording,text\nann/ann_1.wav,../../up,{SAID['ann_1']}")
    cli("align", corpus / "t.csv", "--out", "deep/aligned")
    assert [path.parts[:2] for path in Path().rglob("*.TextGrid")] == [("deep", "aligned")]
    assert read_corpus(Path("deep/aligned")).utterances["recording"].to_list() == ["../../up"]


def test_overlapping_utterances_of_one_speaker_stay_apart(cli, corpus):
    rows = [f"ann/ann_1.wav,{start},{SAID['ann_1']}" for start in (0, 0.1)]
    write(corpus / "t.csv", "\n".join(["audio,start,text", *rows]))
    cli("align", corpus / "t.csv", "--out", "aligned")
    aligned = read_corpus(Path("aligned"))
    assert list(Counter(aligned.words["utterance"]).values()) == [3, 3]
    assert set(aligned.utterances["speaker"]) == {"ann"}


def test_mfa_gets_a_corpus_and_a_dictionary_and_its_output_is_read(cli, interview):
    printed = cli("align", interview, "--out", "out", "--prepare-mfa", "--channel-per-speaker")
    assert example("align.md", "sh", re.search(r"mfa train .*", printed.stdout)[0])
    entries = Path("out/mfa/dictionary.txt").read_text().splitlines()
    assert {"best\tB EH1 S T", "best\tB EH1 S", "<unk>\tspn"} <= set(entries)
    for path in Path("out/mfa/corpus").glob("*.TextGrid"):
        assert soundfile.info(path.with_suffix(".wav")).channels == 1
        (tier,) = read_textgrid(path)
        lines = [each for each in tier.intervals if each.label]
        words = [(start, end, label.split()[1]) for start, end, label in lines]
        tiers = {"words": words, "phones": [(start, end, "spn") for start, end, _ in lines]}
        write(Path("out", path.name), formats.textgrid(tiers, tier.intervals[-1].end))
    aligned = read_corpus(Path("out"))
    assert aligned.words["label"].to_list() == ["best", "last", "gave"]
    assert aligned.utterances.drop("aligner").equals(read_corpus(interview).utterances)
    assert set(aligned.utterances["aligner"]) == {"Montreal Forced Aligner"}


def test_mfa_gets_links_to_plain_audio(cli, corpus):
    cli("align", corpus, "--out", "out", "--prepare-mfa")
    assert Path("out/mfa/corpus/ann_1.wav").samefile(corpus / "ann/ann_1.wav")
    shutil.rmtree("out")
    assert (corpus / "ann/ann_1.wav").exists()


def test_every_final_cluster_may_lose_its_stop():
    entries = build_dictionary(["test", "passed", "cold", "cat", "tests", "s-"], {})
    assert {word: [" ".join(each) for each in entries[word]] for word in entries} == {
        "test": ["T EH1 S T", "T EH1 S"],
        "passed": ["P AE1 S T", "P AE1 S"],
        "cold": ["K OW1 L D", "K OW1 L"],
        "cat": ["K AE1 T"],
        "tests": ["T EH1 S T S"],
        "s-": ["EH1 S", "spn"],
    }


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("“Don’t,” he said--twice.", "don't he said twice"),
        ("a hand- a half-baked cluster-test", "a hand- a half-baked cluster test"),
        ("[noise] 'em <sil> 'tis 'quoted'", "<unk> 'em 'tis quoted"),
        (without_markup("[So /RD-NAME-2/'s] (laughing) /maybe/ <ts> /??/"), "so <unk> maybe <unk>"),
    ],
)
def test_transcripts_become_words(text, words):
    assert words_of(text, lambda word: bool(listed(word))) == words.split()


@given(st.text("ab'’-._ \t\n[]<>{}()/?#;1éİAHspn", max_size=30))
def test_any_text_gives_words_or_a_dictionary_or_our_own_error(tmp_path_factory, text):
    words = words_of(without_markup(text) + text, lambda word: bool(listed(word)))
    assert all(word and word.split() == [word] for word in words)
    try:
        entries = read_dictionary(write(tmp_path_factory.getbasetemp() / "own.txt", text))
    except InputError as error:
        assert "own.txt, line" in str(error)
    else:
        assert all(all(variants) for variants in entries.values())


def test_timit_aligns_as_its_transcribers_heard_it(cli, test_data):
    assert "Aligned 127 of 127" in cli("align", test_data / "timit", "--out", "aligned").stdout
    theirs, ours = read_corpus(test_data / "timit"), read_corpus(Path("aligned"))
    assert (boundary_errors(theirs, ours) <= 0.05).mean() >= 0.88
    assert (phone_errors(theirs, ours).to_numpy() <= 0.025).mean() >= 0.8
    labels = paired_labels(theirs, ours)
    assert (labels["reduced"] == labels["reduced_right"]).mean() >= 0.8
