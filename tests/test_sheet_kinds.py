"""Corpus tables, tokens and corrections under the headers and cells that people write."""

import unicodedata
from pathlib import Path
from types import SimpleNamespace

import openpyxl
import polars as pl
import pytest

from embstore import InputError
from embstore.ingest.corpora import read_corpus
from embstore.ingest.corpora.reading import Reading
from embstore.inputs.sheets import write_csv
from embstore.inputs.tokens import read_tokens
from embstore.probes.design.experiments import design_study
from embstore.probes.design.labels import class_counts
from embstore.probes.recipes.one_probe import probe_recipe
from embstore.tokens.candidates import find_candidates
from embstore.tokens.corrections import checking_sheet
from embstore.tokens.finders import default_window
from tests.support.corpora import align, noise, write_aligned, write_audio
from tests.support.formats import Take, audiofolder_splits, common_voice, write

SPANS = {
    "tmin,tmax": "61.5,62.25",
    "Begin,END": "61.5,62.25",
    "start,duration": "61.5,0.75",
    "Start Time,End.time": "1:01.5,00:01:02.250",
    "start (ms),Dur_ms": "61500,750",
    "StTime,EnTime": '"01:01,5","62,25"',
    "onset,offset": "61.5,62.25",
    "start_s,end_s,tmin": "61.5,62.25,61.5",
    "Begin Time - ss.msec,End Time - ss.msec,Duration - ss.msec": "61.5,62.25,0.75",
}


def sheet(text, name="t.csv", encoding="utf-8"):
    return write(Path(name), text, encoding)


def corpus_of(text, *columns, name="t.csv"):
    for stem in "abc":
        write_audio(Path(f"{stem}.wav"), noise(2))
    return read_corpus(sheet(text, name)).utterances.select(columns).rows()


@pytest.fixture
def speech():
    """Its clusters are the tokens talk@100, which is whole, and talk@340."""
    said = align(["test:t E s t", "best:b E s", "a:@", "shoe:S u:"])
    write_aligned(Path("corpus/ann/talk.wav"), 2, said)
    return read_corpus(Path("corpus"))


@pytest.mark.parametrize("headers", SPANS)
def test_times_are_read_under_their_common_names(headers):
    tokens = read_tokens(sheet(f"File,{headers}\na,{SPANS[headers]}\n"))
    assert tokens.select("recording", "start", "end").rows() == [("a", 61.5, 62.25)]


def test_a_corpus_table_takes_the_same_names():
    text = "File name,Speaker_ID,xmin,dur,Sentence,stop\na.wav,07,0:00.5,1,yes,t\nb,8,1,0.5,no,k"
    assert corpus_of(text, "recording", "speaker", "start", "end", "text", "stop") == [
        ("a", "07", 0.5, 1.5, "yes", "t"),
        ("b", "8", 1.0, 1.5, "no", "k"),
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("audio,from,to\na.wav,0.5,1", '"from" looks like a time, with values such as 0.5'),
        ("audio,start,Seg End\na.wav,0.5,1", '"Seg End" looks like a time'),
        ("audio,offset,duration\na.wav,0.5,1", '"offset" looks like a time'),
        ("audio,start,end,tmin\na.wav,0.5,1,0.7", '"start" and "tmin" both look like the start'),
        ("audio,tmin,tmax\na.wav,0.5,1\nb.wav,1,NA", '"tmax" is NA in data row 2'),
        ("audio,tmin,tmax\na.wav,0.5,1\nb.wav,NA,NA", '"tmin" is NA in data row 2'),
        ("audio,start,dur\na.wav,0.5,1\nb.wav,1,", '"dur" is empty in data row 2'),
        ("audio,Spkr\na.wav,ann\nb.wav,NA", '"Spkr" is empty in data row 2, or has NA'),
        ("audio,text,Corrected text\na.wav,a,b", '"Corrected text" looks like a correction'),
        ("file,path\na.wav,b.wav", "columns file, path could be the audio"),
        ('audio,text\na.wav,ok\n\nb.wav,"never closed\nc.wav,x', "line 4: a quote"),
    ],
)
def test_nothing_in_a_corpus_table_is_passed_over(text, cause):
    with pytest.raises(InputError, match=cause):
        corpus_of(text)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('audio\ttext\na.wav\t"so\nb.wav\t"no"\nc.wav\tyes."', ['"so', '"no"', 'yes."']),
        ('audio\ttext\na.wav\t"so, ""no"""\nb.wav\tyes', ['so, "no"', "yes"]),
        ('"audio"\t"text"\n"a.wav"\t"so \\"no\\""\n"b.wav"\tNA', ['so "no"', None]),
    ],
    ids=["typed", "Excel", "R"],
)
def test_a_quote_between_tabs_joins_no_rows(text, said):
    assert corpus_of(text, "text", name="t.tsv") == [(each,) for each in said]


def test_names_and_files_are_one_in_any_unicode_form():
    decomposed = unicodedata.normalize("NFD", "Zoë")
    write_audio(Path(decomposed, "é.wav"), noise(1))
    text = f"audio,speaker\nZoë/é.wav,Zoë\nb.wav,{decomposed}\n"
    assert corpus_of(text, "speaker") == [("Zoë",), ("Zoë",)]


def test_speakers_that_differ_only_in_case_wait_for_the_user():
    with pytest.raises(InputError, match=r"Cy \(1\) and cy \(2\).*--speaker-case keep"):
        corpus_of("audio,speaker\na.wav,cy\nb.wav,Cy\nc.wav,cy")
    for choice, speakers in {"merge": ["cy", "cy", "cy"], "keep": ["cy", "Cy", "cy"]}.items():
        corpus = read_corpus(Path("t.csv"), Reading(speaker_case=choice))
        assert corpus.utterances["speaker"].to_list() == speakers


def test_a_folders_table_in_another_encoding_is_not_passed_over():
    write_audio(Path("corpus/a.wav"), noise(1))
    sheet("path,speaker\ra.wav,Łąka\r", "corpus/list.csv", "cp1250")
    with pytest.raises(InputError, match=r"list.csv, line 2.*--encoding"):
        read_corpus(Path("corpus"))
    corpus = read_corpus(Path("corpus"), Reading(encoding="cp1250"))
    assert corpus.utterances["speaker"].to_list() == ["Łąka"]


def test_tokens_beside_the_audio_are_not_the_corpus():
    write_audio(Path("corpus/a.wav"), noise(1))
    sheet("file,start,end\na.wav,0.1,0.15\n", "corpus/tokens.csv")
    assert read_corpus(Path("corpus")).utterances.select("start", "end").rows() == [(0, 1)]


def test_a_workbook_with_a_far_cell_costs_a_corpus_only_that_file():
    write_audio(Path("corpus/a.wav"), noise(1))
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "notes", "x"
    book.save("corpus/notes.xlsx")
    corpus = read_corpus(Path("corpus"))
    assert corpus.utterances.height == 1
    assert "row 1,048,576 and column 16,384, and the limit" in corpus.failures[0].cause


def test_sound_inside_parquet_is_refused():
    pl.DataFrame({"audio": [{"bytes": b"RIFF", "path": "a.wav"}]}).write_parquet("t.parquet")
    with pytest.raises(InputError, match="Save each row's sound as a file"):
        read_corpus(Path("t.parquet"))


@pytest.mark.parametrize(
    ("save", "splits"),
    [(common_voice, ["train", None, "test"]), (audiofolder_splits, ["test", "test", "train"])],
)
def test_a_data_sets_splits_are_a_column(save, splits):
    save(Path("corpus"), [Take(n, "ann", noise(0.1), [(0, 0.1, n)], []) for n in "abc"])
    assert read_corpus(Path("corpus")).utterances["split"].to_list() == splits


@pytest.mark.parametrize("name", ["talk", "talk.WAV", "C:\\data\\ann\\talk.wav", "talk.TextGrid"])
def test_a_token_finds_its_recording_by_its_file(speech, name):
    sheet(f"Filename,Vowel Start,vowel.end\n{name},0.16,0.22\n")
    tokens = find_candidates(speech, "t.csv", {}).tokens
    assert tokens.select("utterance", "Vowel_start", "Vowel_end").rows() == [("talk", 0.16, 0.22)]
    assert default_window("t.csv") == "Vowel"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("utterance,t1,t2\ntalk,0.1,0.2", '"t1" looks like a time'),
        ("file,start,end\nchat.wav,0.1,0.2", "recordings that the store does not have: chat.wav"),
        ("utterance,tmin\ntalk,0.1", "gives only each token's start"),
        ("recording,Begin,End\ntalk,soon,0.2", '"Begin" is "soon" in data row 1'),
        ("utterance,v,v corrected\ntalk,a,b", '"v corrected" looks like a correction'),
    ],
)
def test_nothing_in_a_sheet_of_tokens_is_passed_over(speech, text, cause):
    with pytest.raises(InputError, match=cause):
        find_candidates(speech, str(sheet(text)), {})


@pytest.mark.parametrize(
    ("finder", "window"),
    [("ccr", "CC"), ("phones", "phone"), ("words", "word"), ("utterances", "utterance")],
)
def test_a_finders_sheet_comes_back_as_it_went_out(speech, finder, window):
    columns = {"reaction_time": 0.4, "file": pl.lit("x"), "correct": True}
    tables = {"words": speech.words, "phones": speech.phones}
    speech = SimpleNamespace(utterances=speech.utterances.with_columns(**columns), **tables)
    tokens = find_candidates(speech, finder, {}).tokens
    write_csv(checking_sheet(tokens, []), Path("t.csv"))
    assert default_window("t.csv") == window
    assert (
        find_candidates(speech, "t.csv", {}).tokens.select(tokens.columns).rows() == tokens.rows()
    )


def test_a_sheet_of_tokens_is_corrected_by_its_own_columns(speech):
    rows = "talk,0.1,0.2,1.1,1.10,\ntalk,0.2,0.3,1.10,,\ntalk,0.3,0.4,2.1,,x"
    sheet(f"recording,start,end,Code,Corrected code,Exclude\n{rows}")
    found = find_candidates(speech, "t.csv", {})
    assert found.tokens["Code"].to_list() == ["1.10", "1.10"]
    assert found.dropped == {"excluded in t.csv": 1}


@pytest.mark.parametrize("header", ["Corrected reduced", "corrected.Reduced", "CorrectedReduced"])
def test_corrections_are_read_under_any_spelling(speech, header):
    sheet(f"Token ID;{header};corrected CC end\ntalk@100;T;0:00,33\n")
    tokens = find_candidates(speech, "ccr", {}, "t.csv").tokens
    assert tokens.select("reduced", "CC_end").row(0) == (True, 0.33)


@pytest.mark.parametrize(
    "header", ["reduced_corrected", "corected_reduced", "Correction", "reduced"]
)
def test_a_correction_in_the_wrong_column_is_refused(speech, header):
    sheet(f"token,corrected_reduced,{header}\ntalk@100,,true\n")
    with pytest.raises(InputError, match=f'"{header}" (looks like a correction|is not what)'):
        find_candidates(speech, "ccr", {}, "t.csv")


def test_a_time_that_was_changed_in_place_is_refused(speech):
    sheet("token,exclude,CC_start,CC_end\ntalk@100,,0.223,0.3\n")
    with pytest.raises(InputError, match="under corrected_CC_end"):
        find_candidates(speech, "ccr", {}, "t.csv")


def coded(speech, classes, speakers="ann bob cy di", **choices):
    """The design of a probe on a sheet in which each speaker says each class."""
    said = [(speaker, label) for speaker in speakers.split() for label in classes.split()]
    rows = (f"talk,{n / 100},{n / 100 + 0.1},{','.join(row)}\n" for n, row in enumerate(said))
    sheet("".join(["recording,start,end,speaker,v\n", *rows]))
    recipe = probe_recipe("ccr-detection", 0, tokens="t.csv", label="v", **choices)
    (design,), _ = design_study(speech, recipe)
    return design


def test_a_missing_label_is_no_class(speech):
    design = coded(speech, "flap NA hold hold hold flap --undefined--")
    assert class_counts(design.labels) == "hold (12), flap (8)"
    assert design.sample.dropped == {"no label": 8}


def test_classes_that_differ_only_in_case_wait_for_the_user(speech):
    classes = "flap Flap hold " * 2
    with pytest.raises(InputError, match=r"Flap \(8\) and flap \(8\).*--label-case merge"):
        coded(speech, classes)
    assert class_counts(coded(speech, classes, label_case="merge").labels) == "flap (16), hold (8)"
    assert len(coded(speech, classes, label_case="keep").classes) == 3


def test_the_corpuss_own_phones_are_never_merged(speech):
    design = coded(speech, "s S s S", label_case="merge")
    assert design.classes.to_list() == ["S", "s"]


def test_a_sheets_speakers_that_differ_only_in_case_wait_for_the_user(speech):
    with pytest.raises(InputError, match=r"Ann .* and ann .*--speaker-case merge"):
        coded(speech, "a b a b", "Ann ann bob cy di")
    design = coded(speech, "a b a b", "Ann ann bob cy di", speaker_case="merge")
    assert design.tokens["speaker"].n_unique() == 4


def test_codes_are_classes_unless_they_are_said_to_be_numbers(speech):
    assert coded(speech, "1.1 1.10 1.2 " * 2).classes.to_list() == ["1.1", "1.10", "1.2"]
    assert coded(speech, "1.1 1.10 1.2 " * 2, label_type="number").classes.to_list() == [1.1, 1.2]


def test_one_spoilt_cell_makes_no_classes_of_numbers(speech):
    with pytest.raises(InputError, match="holds numbers, and also #DIV/0!"):
        coded(speech, " ".join([*map(str, range(300, 310)), "#DIV/0!"]))
