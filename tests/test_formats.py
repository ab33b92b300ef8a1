"""What is peculiar to each corpus format. tests/test_reader_contract.py has what they share."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

import embstore
from embstore import InputError
from embstore.ingest.corpora import read_corpus
from embstore.ingest.corpora.alignment import Interval, Tier
from embstore.ingest.corpora.reading import Reading
from tests.support.corpora import (
    align,
    noise,
    read_textgrid,
    write_aligned,
    write_audio,
    write_textgrid,
)
from tests.support.formats import coraal_transcript, eaf, textgrid, write

HERE = Path("corpus")


def read(path=HERE, **options):
    return read_corpus(path, Reading(**options))


def stereo(path, seconds=2):
    return write_audio(path, np.stack([noise(seconds, 1), noise(seconds, 2)], axis=1))


def silence(path, seconds):
    """At a rate so low that an hour takes no room."""
    path.parent.mkdir(exist_ok=True)
    soundfile.write(path, np.zeros(int(seconds * 100) + 1), 100)


def praat_intervals(path):
    parselmouth = pytest.importorskip("parselmouth")
    grid, call = parselmouth.read(str(path)), parselmouth.praat.call
    fields = ("start time", "end time", "label")
    return [
        [
            tuple(call(grid, f"Get {field} of interval", tier, number) for field in fields)
            for number in range(1, call(grid, "Get number of intervals", tier) + 1)
        ]
        for tier in range(1, call(grid, "Get number of tiers") + 1)
        if call(grid, "Is interval tier", tier)
    ]


@settings(max_examples=30)
@given(
    st.lists(st.floats(1e-7, 1e4), min_size=2, max_size=6, unique=True).map(sorted),
    st.text('a"ʃ\n ![]=1-<', max_size=8).map(str.strip),
)
def test_praat_and_embstore_read_the_same_from_any_textgrid(tmp_path_factory, times, label):
    path = tmp_path_factory.getbasetemp() / "any.TextGrid"
    intervals = [Interval(a, b, label) for a, b in zip([0, *times], times, strict=False)]
    write_textgrid(path, [Tier(label, intervals)], times[-1])
    assert read_textgrid(path) == [Tier(label, intervals)]
    assert praat_intervals(path) == [intervals]


def test_tiers_of_one_name_are_chosen_by_number():
    write_audio(HERE / "a.wav", noise(1))
    write_textgrid(HERE / "a.TextGrid", [Tier("words", [Interval(0, 1, x)]) for x in "ab"], 1)
    with pytest.raises(InputError, match=r"two tiers.*--word-tier"):
        read()
    assert read(word_tier="2").words["label"].to_list() == ["b"]


def test_speakers_tiers_give_lines_and_may_have_a_channel_each():
    stereo(HERE / "a.wav")
    write(HERE / "a.TextGrid", textgrid({"Bob": [(0, 1, "hi")], "Ann": [(0.5, 2, "yes")]}, 2))
    with pytest.raises(InputError, match="--speaker-tier"):
        read()
    assert read(speaker_tiers=("*",)).audio["channel"].to_list() == [None, None]
    corpus = read(speaker_tiers=("*",), channel_per_speaker=True)
    assert corpus.utterances.select("speaker", "start", "text").rows() == [
        ("Bob", 0, "hi"),
        ("Ann", 0.5, "yes"),
    ]
    assert corpus.audio["channel"].to_list() == [0, 1]


def test_each_speakers_channel_is_encoded_alone(cli, tiny_model):
    stereo(HERE / "both.wav")
    write_audio(HERE / "right.wav", noise(2, 2))
    write(HERE / "t.csv", "audio,utterance,channel\nboth.wav,l,1\nboth.wav,r,B\nright.wav,alone,")
    cli("ingest", HERE, "--model", tiny_model())
    left, right, alone = (embstore.open().hidden("group-norm", n) for n in ("l", "r", "alone"))
    np.testing.assert_allclose(right, alone, atol=0.01)
    assert not np.allclose(left, alone, atol=0.01)


def test_a_flat_folder_says_so_and_takes_a_pattern(cli):
    for name in ("ann_01", "007_01"):
        write_audio(HERE / f"{name}.wav", noise(0.1))
    said = cli("ingest", HERE, "--model", "mfcc", "--dry-run").stderr
    assert "Nothing says who speaks" in said and "--speaker" in said
    assert read(speaker="([^/_]+)_").utterances["speaker"].to_list() == ["007", "ann"]
    with pytest.raises(InputError, match=r"finds no speaker in ann_01\.wav"):
        read(speaker=r"(\d+)_")
    with pytest.raises(InputError, match="not a regular expression"):
        read(speaker="*_")


def test_annotations_find_their_audio_outside_the_corpus():
    for speaker in ("ann", "bob"):
        write_audio(Path(f"sound/{speaker}/1.wav"), noise(1))
        write(HERE / speaker / "1.TextGrid", textgrid({"words": [(0, 1, speaker)]}, 1))
    with pytest.raises(InputError, match="--audio"):
        read()
    words = read(audio=Path("sound")).words
    assert words.select("utterance", "label").rows() == [("ann/1", "ann"), ("bob/1", "bob")]


def test_two_sets_of_annotations_need_a_choice():
    write_aligned(HERE / "a.wav", 1, align(["praat:P"]))
    write(HERE / "a.eaf", eaf({("words", ""): [(0, 1, "elan")]}))
    with pytest.raises(InputError, match="--format textgrid or elan"):
        read()
    assert read(format="elan").words["label"].to_list() == ["elan"]
    assert read(format="audio").words.is_empty()


def test_elans_clock_may_start_inside_the_audio():
    write_audio(HERE / "a.wav", noise(2))
    media = '<HEADER><MEDIA_DESCRIPTOR MEDIA_URL="a.wav" TIME_ORIGIN="500"/></HEADER><TIME_ORDER>'
    write(HERE / "a.eaf", eaf({("words", ""): [(0, 1, "a")]}).replace("<TIME_ORDER>", media))
    assert read().words.rows() == [("a", 0.5, 1.5, "a")]


def test_coraals_lines_are_flagged():
    her, him = "ROC_se0_ag3_f_02", "ROC_se0_ag3_m_01"
    lines = [
        (him, 0, "Where [to?]", 1),
        (her, 0.9, "/RD-PLACE-2/.", 2),
        (her, 2, "(pause 0.50)", 2.5),
        (her, 2.5, "<laugh>", 3),
        (her, 3, '"Fine," I said.', 4),
    ]
    silence(HERE / f"{her}_2.wav", 4)
    write(HERE / f"{her}_2.txt", coraal_transcript(lines), "utf-16")
    flags = read().utterances.select("start", "interviewee", "overlapped", "redacted")
    assert flags.rows() == [
        (0, False, True, False),
        (0.9, True, True, True),
        (3, True, False, False),
    ]


def test_coraals_textgrids_give_what_its_transcripts_do():
    her = "ROC_se0_ag3_f_02"
    silence(HERE / f"{her}_2.wav", 4)
    path = write(HERE / f"{her}_2.txt", coraal_transcript([("I", 0, "So?", 1), (her, 2, "No.", 3)]))
    expected = read().utterances
    path.unlink()
    tiers = {her: [(2, 3, "No.")], "I": [(0, 1, "So?")]}
    write(path.with_suffix(".TextGrid"), textgrid(tiers, 4))
    assert read().utterances.equals(expected)


def test_timits_labels_fit_a_copy_at_another_rate():
    write_audio(HERE / "sa1.wav", noise(1, rate=8000), 8000)
    write(HERE / "sa1.phn", "0 4000 h#\n4000 8000 aa\n8000 16000 h#\n")
    assert read().phones.rows() == [("sa1", 0.25, 0.5, "aa")]


def test_buckeyes_interviewer_is_a_pause():
    write_audio(HERE / "s0101a.wav", noise(31))
    write(HERE / "s0101a.words", "#\n1 1 {B_TRANS}\n2 1 yes; y\n20 1 <IVER>\n21 1 no; n\n")
    rows = read().utterances.select("speaker", "start", "end").rows()
    assert rows == [("s01", 0.9, 2.1), ("s01", 19.9, 21.1)]


@pytest.mark.parametrize("format", ["kaldi", "lhotse"])
def test_a_command_is_never_run(format):
    if format == "kaldi":
        write(HERE / "wav.scp", "a touch ran |")
    else:
        source = {"type": "command", "channels": [0], "source": "touch ran"}
        write(HERE / "recordings.json", json.dumps([{"id": "a", "sources": [source]}]))
        supervision = {"id": "a", "recording_id": "a", "start": 0, "duration": 1}
        write(HERE / "supervisions.json", json.dumps([supervision]))
    with pytest.raises(InputError, match=r"never runs one. Save its output as a\.wav.*--audio"):
        read()
    write_audio(Path("saved/a.wav"), noise(1))
    assert read(audio=Path("saved")).utterances["end"].to_list() == [1]
    assert not list(Path().rglob("ran"))


def test_kaldis_sides_and_numbered_phones():
    stereo(HERE / "call.wav")
    files = {
        "wav.scp": "call-A call.wav\ncall-B call.wav",
        "reco2file_and_channel": "call-A call A\ncall-B call B",
        "phones.txt": "sil 1\nAH_S 2",
        "phones.ctm": "call B 0 0.5 1\ncall B 0.5 0.25 2",
    }
    for name, text in files.items():
        write(HERE / name, text)
    corpus = read()
    assert corpus.audio["channel"].to_list() == [0, 1]
    assert corpus.phones.rows() == [("call-B", 0.5, 0.75, "AH_S")]


def test_others_textgrids_are_read_as_praat_reads_them(test_data):
    paths = sorted((test_data / "formats").rglob("*.TextGrid"))
    assert len(paths) == 18
    for path in paths:
        if path.name != "empty_textgrid.TextGrid":  # Praat makes up an interval for its tier.
            theirs = [[(a, b, text.strip()) for a, b, text in t] for t in praat_intervals(path)]
            assert [tier.intervals for tier in read_textgrid(path)] == theirs, path.name


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("polyglotdb/fave_test", (2, 5, 24)),
        ("polyglotdb/maus_test", (1, 3, 18)),
        ("polyglotdb/mfa_test", (1, 3, 18)),
        ("polyglotdb/mfa_test_phones_speaker1_speaker2_yes", (2, 6, 36)),
        ("polyglotdb/mfa_test_phones_speaker1_speaker2_no", "no word tier to go with"),
        ("praatio/all_tiers_have_the_same_name", r'"Mary" \(1\), "Mary" \(2\)'),
        ("rpraat/H_UTF16", (1, 11, 46)),
        ("mfa/short_segments", "--speaker-tier"),
    ],
)
def test_others_conventions(test_data, name, counts):
    path = test_data / f"formats/{name}.TextGrid"
    silence(HERE / "a.wav", read_textgrid(path)[0].intervals[-1].end)
    shutil.copy(path, HERE / "a.TextGrid")
    if isinstance(counts, str):
        with pytest.raises(InputError, match=counts):
            read()
    else:
        corpus = read()
        speakers = corpus.utterances["speaker"].n_unique()
        assert (speakers, corpus.words.height, corpus.phones.height) == counts


def test_coraals_own_transcripts(test_data):
    expected = []
    for path in sorted((test_data / "formats/coraal").glob("*.txt")):
        rows = [line.split("\t") for line in path.read_text().splitlines()[1:]]
        silence(HERE / f"{path.stem}.wav", max(float(row[4]) for row in rows))
        shutil.copy(path, HERE)
        expected += [
            (who, float(start), text.strip(), float(end)) for _, who, start, text, end in rows
        ]
    utterances = read().utterances
    left_out = set(expected) - set(utterances.select("speaker", "start", "text", "end").rows())
    assert len(left_out) + utterances.height == len(expected)
    assert {text.lstrip("[/")[0] for _, _, text, _ in left_out} == {"(", "<"}
    assert utterances.filter("interviewee")["speaker"].n_unique() == 3


def test_moved_audio_is_never_taken_from_another_speakers_folder():
    for name in ("ann/1.flac", "ann/2.wav", "bob/1.wav", "bob/3.wav"):
        write_audio(Path("moved", name), noise(0.1))
    write(HERE / "wav.scp", "a1 /old/ann/1.wav\na3 /old/ann/3.wav\n")
    corpus = read(audio=Path("moved"))
    assert corpus.audio["path"].to_list() == [str(Path("moved/ann/1.flac").absolute())]
    assert [each.item for each in corpus.failures] == ["a3"]


def test_a_malformed_entry_of_a_manifest_costs_itself_alone():
    silence(HERE / "a.wav", 9)
    recording = {"id": "a", "sources": [{"type": "file", "channels": [0], "source": "a.wav"}]}
    write(HERE / "recordings.json", json.dumps([recording, {"id": "b"}]))
    entries = [{"id": f"u{n}", "recording_id": "a", "start": n, "duration": 1} for n in range(3)]
    entries[1]["duration"] = "long"
    write(HERE / "supervisions.jsonl", "\n".join([*map(json.dumps, entries), '{"id": "u']))
    assert read().utterances["utterance"].to_list() == ["u0", "u2"]
    assert [each.item for each in read().failures] == ["b", "u1", "supervisions.jsonl, line 4"]


def test_a_named_encoding_never_garbles_a_file_in_utf_8():
    for name, encoding in (("a", "utf-8"), ("b", "cp1252")):
        silence(HERE / f"{name}.wav", 1)
        write(HERE / f"{name}.TextGrid", textgrid({"words": [(0, 1, "café")]}, 1), encoding)
    corpus = read(encoding="cp1252")
    assert corpus.words["label"].to_list() == ["café"]
    assert corpus.utterances["recording"].to_list() == ["b"]
    assert corpus.failures[0].cause.startswith("a.TextGrid can be read as UTF-8")
    assert read(encoding="UTF8").utterances["recording"].to_list() == ["a"]


def test_lhotses_own_kaldi_folder_and_manifests_agree(test_data):
    folder = test_data / "formats/lhotse"
    for line in (folder / "kaldi/segments").read_text().splitlines():
        silence(Path(f"saved/{line.split()[1]}.wav"), float(line.split()[3]))
    kaldi, lhotse = (read(path, audio=Path("saved")) for path in (folder / "kaldi", folder))
    assert kaldi.failures == lhotse.failures == []
    assert kaldi.utterances.equals(lhotse.utterances.drop("gender"))


@pytest.mark.parametrize(
    ("name", "summary"),
    [("timit", "127 utterances, 16 speakers"), ("speechocean", "670 utterances, 67 speakers")],
)
def test_public_corpora_are_taken_as_they_are(cli, test_data, name, summary):
    assert summary in cli("ingest", test_data / name, "--model", "mfcc", "--dry-run").stdout
