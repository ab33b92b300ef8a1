"""CHAT, subtitles, WhisperX, tab-separated transcripts, and the files that are not read."""

import json

import pytest

from embstore import InputError
from embstore.ingest.corpora.speaker_names import speaker_notes
from tests.support.formats import textgrid, write
from tests.test_formats import HERE, read, silence

TALK = [("Al", 0.5, 1.0, "last one"), ("Bo", 61.0, 62.25, "yes")]


def beside_audio(name, text):
    silence(write(HERE / name, text).with_suffix(".wav"), 70)


def lines(**options):
    return read(**options).utterances.select("speaker", "start", "end", "text").rows()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "a.cha",
            "@Begin\n*Al:\t<last> [/] (.) &=laughs\n\tone@s +... \x15500_1000\x15\n*Al:\t0 .\n"
            '%mor:\tadj|last\n*Bo:\tyes . \x15%snd:"a"_61000_62250\x15\n@End',
        ),
        (
            "a.vtt",
            "WEBVTT\n\nfirst\n00:00.500 --> 00:01.000\n<v.loud Al>last\n<00:00.700><c>one</c>\n\n"
            "NOTE no cue\n\n00:01:01.000 --> 00:01:02.250\n<v Bo>y&#101;s</v>",
        ),
        ("a.txt", "ID\tName\tStart\tEnd\tText\n1\tAl\t0.5\t1\tlast one\n2\tBo\t61\t62.25\tyes"),
        ("a.txt", "Al\t\t0,5\t1,0\tlast one\r\nBo\t\t61,0\t62,25\tyes\r\nnotes\t\t3\t4\tdoor"),
        ("a.tsv", "Al\t500\t1000\t500\tlast one\nBo\t61000\t62250\t1250\tyes"),
        (
            "a.txt",
            "tx@Al\tAl\t00:00:00.500\t500\t00:00:01.000\t1000\t00:00:00.500\t500\tlast one\ta.eaf\n"
            "tx@Bo\tBo\t00:01:01.000\t61000\t00:01:02.250\t62250\t00:00:01.250\t1250\tyes\ta.eaf\n"
            "ft@Bo\tBo\t00:01:01.000\t61000\t00:01:02.250\t62250\t00:00:01.250\t1250\toui\ta.eaf",
        ),
    ],
)
def test_lines_keep_their_speakers_and_times(name, text):
    beside_audio(name, text)
    assert lines() == TALK and read().failures == []


@pytest.mark.parametrize("end", [1, 1.5])
def test_an_early_end_is_not_the_start_in_milliseconds(end):
    beside_audio("a.txt", f"Al\tAl\t00:00:00.000\t0.0\t00:00:0{end:.3f}\t{end}\tlast one")
    assert lines() == [("Al", 0, end, "last one")]


def test_an_arrow_in_a_cues_text_is_text():
    beside_audio("a.srt", "1\n00:00:01,000 --> 00:00:02,000\ngo\nleft --> right")
    assert [row[3] for row in lines()] == ["go left --> right"]


def test_an_investigator_is_one_voice_in_all_folders():
    for name in ("ann/1.cha", "bob/2.cha"):
        beside_audio(name, "*CHI:\thi . \x150_900\x15\n*INV:\thi . \x15900_1800\x15")
    assert [row[0] for row in lines()] == ["ann_CHI", "INV", "bob_CHI", "INV"]


def test_chats_words_are_read_and_its_untimed_lines_reported():
    words = "%wor:\tso \x15100_200\x15 xxx far \x15300_900\x15 ."
    beside_audio("a.cha", f"*Al:\tso xxx far . \x150_1000\x15\n{words}\n*Bo:\tno .")
    corpus = read()
    assert corpus.utterances["text"].to_list() == ["so <unk> far"]
    assert corpus.words.drop("utterance").rows() == [(0.1, 0.2, "so"), (0.3, 0.9, "far")]
    assert "no time mark on 1 utterance, the first in line 3" in corpus.failures[0].cause


def test_chats_roles_are_other_people_in_other_folders():
    for name in ("ann/1_x", "ann/2_y", "bob/3_y"):
        beside_audio(f"{name}.cha", "*CHI:\thi . \x150_1000\x15")
    assert [row[0] for row in lines()] == ["ann_CHI", "ann_CHI", "bob_CHI"]
    assert [row[0] for row in lines(speaker=r"_(\w)")] == ["x_CHI", "y_CHI", "y_CHI"]


def test_chats_roles_in_one_folder_go_by_the_childs_name_or_are_refused():
    def chat(name, child):
        header = f"@Participants:\tMOT Sue Mother,\n\tCHI {child} Target_Child"
        beside_audio(name, f"{header}\n*CHI:\thi . \x150_900\x15\n*MOT:\thi . \x15900_1800\x15")

    for name, child in (("1.cha", "Eve"), ("2.cha", "Adam"), ("3.cha", "Eve")):
        chat(name, child)
    assert [row[0] for row in lines()][::2] == ["Eve_CHI", "Adam_CHI", "Eve_CHI"]
    assert lines()[1][0] == "Eve_MOT"
    chat("3.cha", "")
    with pytest.raises(InputError, match=r"do not all name their CHI.*--speaker"):
        read()
    assert [row[0] for row in lines(speaker="([^/]+)[.]")][::2] == ["1_CHI", "2_CHI", "3_CHI"]
    assert {row[0] for row in lines(speaker="[.]")} == {"CHI", "MOT"}


CORAAL = "Line\tSpkr\tStTime\tContent\tEnTime\n1\ta\t0.5\tone\t1\n{}\n3\ta\t5\tthree\t6"
CHAT = "*Al:\tone . \x15500_1000\x15\n{}\n*Al:\tthree . \x155000_6000\x15"
CUES = "00:00.500 --> 00:01.000\none\n\n{}\ntwo\n\n00:05.000 --> 00:06.000\nthree"


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("a_1.txt", CORAAL.format("2 a 2 two 3"), 3),
        ("a.cha", CHAT.format("*Al:\ttwo and\nmore . \x152000_3000\x15"), 3),
        ("a.cha", CHAT.format("Al:\ttwo . \x152000_3000\x15\n%wor:\ttwo \x152000_3000\x15"), 2),
        ("a.cha", CHAT.format("*Al two . \x152000_3000\x15"), 2),
        ("a.vtt", CUES.format("00:02.000 --> 00:0x"), 4),
        ("a.srt", CUES.format("00:02.000 -> 00:03.000"), 4),
        ("a.txt", "Al\tAl\t0.5\t1\tone\nAl\tAl\t2\t?\ttwo\nAl\tAl\t5\t6\tthree", 2),
    ],
)
def test_a_line_that_cannot_be_parsed_costs_its_utterance(name, text, line):
    beside_audio(name, text)
    corpus = read()
    assert corpus.utterances.select("start", "text").rows() == [(0.5, "one"), (5, "three")]
    assert [each.item for each in corpus.failures] == [f"{name}, line {line}"]


@pytest.mark.parametrize("bad", ["x2.2 122 two", "2.2"])
def test_so_does_a_line_of_buckeyes(bad):
    entries = ["0.5 122 <SIL>", "1 122 one", "2 122 <SIL>", bad, "3 122 more", "5 122 <SIL>"]
    beside_audio("a.words", "\n".join(["#", *entries, "6 122 three"]))
    corpus = read()
    assert corpus.words["label"].to_list() == ["one", "three"]
    assert ["a.words, line 5" in each.cause for each in corpus.failures] == [True]


@pytest.mark.parametrize(
    ("name", "bad", "lost"),
    [
        ("segments", "u2 a 2", ["u2"]),
        ("utt2spk", "u2", ["u2"]),
        ("utt2spk", "u2 al\nu2 bo", ["u2"]),
        ("ctm", "u2 1 x 0.2 two", ["u2"]),
        ("ctm", "a 1 2.1 0.2 two\na 1 2.3\na 1 2.5 0.2 two", ["u2"]),
        ("ctm", "a 1 2.1 0.2 two\na 1 2.3", ["u2", "u3"]),
    ],
)
def test_and_a_line_of_kaldis(name, bad, lost):
    silence(write(HERE / "wav.scp", "a a.wav").with_name("a.wav"), 10)
    files = {
        "segments": ["u1 a 0 1", "u2 a 2 3", "u3 a 4 5"],
        "utt2spk": ["u1 al", "u2 al", "u3 al"],
        "ctm": ["a 1 0.1 0.2 one", "", "a 1 4.1 0.2 three"],
    }
    files[name][1] = bad
    for each, rows in files.items():
        write(HERE / each, "\n".join(rows))
    corpus = read()
    assert [each.item for each in corpus.failures] == lost
    assert f"{name}, line " in corpus.failures[0].cause
    assert corpus.utterances.height == 3 - len(lost)


def test_one_speakers_folder_is_not_said_to_be_flat():
    silence(write(HERE / "ABA/wav/x", "").with_name("1.wav"), 1)
    assert speaker_notes(read())[0].startswith("Folder names stand for 1 speaker: ABA.")


def test_names_that_json_escapes_are_composed():
    names = {1: "Jose\u0301", 2: "Jos\u00e9"}
    said = [{"start": at, "end": at + 1, "text": names[at], "speaker": names[at]} for at in names]
    beside_audio("a.json", json.dumps({"segments": said}))
    assert {(row[0], row[3]) for row in lines()} == {(names[2], names[2])}


def test_whisperxs_json_goes_before_its_other_files_and_its_labels_hold_in_one():
    words = [{"word": "Page", "start": 1, "end": 1.5}, {"word": "12"}]
    words.append({"word": "now.", "start": 2, "end": 3})
    segment = {"start": 1, "end": 3, "text": " Page 12 now.", "speaker": "SPEAKER_00"}
    beside_audio("a.json", json.dumps({"segments": [segment | {"words": words}]}))
    for name in ("a.srt", "b.srt"):
        beside_audio(name, "1\n00:00:01,000 --> 00:00:03,000\n[SPEAKER_00]: Page 12 now.\n")
    assert lines() == [(f"{name}_SPEAKER_00", 1, 3, "Page 12 now.") for name in "ab"]
    assert read().words["label"].to_list() == ["Page", "now"]
    assert "Not read: 1 annotation file (a.srt)." in read().notes


def test_a_malformed_segment_costs_itself_alone():
    segments = [{"start": start, "end": 3, "text": "so"} for start in (None, 1, float("nan"))]
    beside_audio("a.json", json.dumps({"segments": segments}))
    assert read().utterances["start"].to_list() == [1]
    assert [each.item for each in read().failures] == ["a.json, segment 1", "a.json, segment 3"]


def test_a_txt_file_is_read_as_what_it_holds():
    beside_audio("a.txt", textgrid({"words": [(1, 2, "grid")]}, 70))
    beside_audio("b.txt", "1\n00:00:01,000 --> 00:00:02,000\ncue\n")
    assert read().words["label"].to_list() == ["grid"]
    assert read().utterances["text"].to_list() == [None, "cue"]


@pytest.mark.parametrize(
    "text",
    [
        "0.5\t1.0\tlast one",
        "0.5\t1.0\t7",
        "start\tend\ttext\n500\t1000\tlast one",
        "speaker,start,end,text\nAl,0.5,1,last one",
        "last one\t0.5\t1.0",
        "a 1 0.50 0.25 last",
        "#\n0.220 125 pau\n0.300 125 l",
        "[00:01] last one",
        "[00:00.500 --> 00:01.000] last one",
        "Al (00:00:01): last one",
        "Al  0:03\nlast one",
        "0:01 last\n0:02 one",
        "00:00:01 last one",
        '<?xml version="1.0"?><Trans/>',
    ],
)
def test_timed_text_is_never_a_plain_transcript(text):
    beside_audio("a.txt", text)
    with pytest.raises(InputError, match="not a plain transcript"):
        read()


@pytest.mark.parametrize("text", ["10:30 is late.", "It rose by 1.5, to 3.", "1 2 3", "a\tb"])
def test_numbers_alone_are_no_times(text):
    beside_audio("a.txt", text)
    assert read().utterances["text"].to_list() == [" ".join(text.split())]


def test_other_annotation_files_are_listed():
    for name in ("a.trs", "a.json", "a.csv"):
        beside_audio(name, "{}")
    for name in ("a.en.srt", "README.txt", "settings.json"):
        write(HERE / name, "{}")
    assert read().notes == ["Not read: 4 annotation files (a.csv; a.en.srt; a.json; a.trs)."]
    assert read(format="audio").notes == []


def test_an_annotation_never_goes_with_another_speakers_audio():
    silence(write(HERE / "AAA/wav/x", "").with_name("1.wav"), 1)
    silence(write(HERE / "BBB/wav/x", "").with_name("2.wav"), 1)
    write(HERE / "AAA/textgrid/2.TextGrid", textgrid({"words": [(0, 1, "a")]}, 1))
    assert read().words.is_empty() and "no audio file" in read().failures[0].cause
