import polars as pl
import pytest

from embstore import InputError
from embstore.ingest.corpora import read_corpus
from embstore.ingest.corpora.alignment import Interval, Tier
from embstore.ingest.corpora.sheet_columns import apply_metadata
from embstore.inputs.sheets import open_sheet, write_csv
from tests.support.corpora import (
    align,
    noise,
    read_textgrid,
    write_aligned,
    write_audio,
    write_textgrid,
)

SHORT_FORM = """File type = "ooTextFile"
Object class = "TextGrid"

-0.5
2
<exists>
2
"TextTier"
"tones"
0 2 1
0.3 "H*"
"IntervalTier" ! 7 is a comment
"words"
-0.5 2 2
-0.5 1.23e-05 "naïve [1]"
1.23e-05 2 "say ""ʃ""
twice"
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_textgrids_are_read_as_praat_reads_them(tmp_path, encoding):
    (tmp_path / "short").write_text(SHORT_FORM, encoding)
    words = [Interval(-0.5, 1.23e-05, "naïve [1]"), Interval(1.23e-05, 2, 'say "ʃ"\ntwice')]
    assert read_textgrid(tmp_path / "short") == [Tier("words", words)]
    write_textgrid(tmp_path / "long", [Tier("words", words)], 2)
    assert read_textgrid(tmp_path / "long") == [Tier("words", words)]


def test_a_short_file_of_one_speaker_stays_whole(tmp_path):
    write_aligned(
        tmp_path / "ann/a.wav", 5, {"words": [(0.5, 1, "one"), (1, 3, "sil"), (3, 5.003, "two")]}
    )
    corpus = read_corpus(tmp_path)
    assert corpus.utterances.rows() == [("a", "a", "ann", 0, 5, 16_000)]
    assert corpus.words.rows() == [("a", 0.5, 1, "one"), ("a", 3, 5, "two")]


def test_other_files_are_split_at_each_speakers_pauses(tmp_path):
    tiers = {
        "Ann-Marie - words": [(0.05, 1.1, "a"), (1.39, 2.0, "b"), (2.3, 3.0, "c")],
        "Ann-Marie - phones": [(2.3, 3.0, "K")],
        "Bob - words": [(1.5, 4.0, "d")],
    }
    write_aligned(tmp_path / "talk.wav", 4, tiers)
    corpus = read_corpus(tmp_path)
    assert corpus.utterances.drop("recording", "sample_rate").rows() == [
        ("talk_Ann-Marie_0000000", "Ann-Marie", 0.0, 2.1, True),
        ("talk_Ann-Marie_0002200", "Ann-Marie", 2.2, 3.1, True),
        ("talk_Bob_0001400", "Bob", 1.4, 4.0, True),
    ]
    assert corpus.phones.rows() == [("talk_Ann-Marie_0002200", 2.3, 3.0, "K")]


def test_names_and_speakers_come_from_paths(tmp_path):
    for name in (
        "ann/sa1.wav",
        "bob/sa1.wav",
        "bob/v1.2.wav",
        "19/198/19-198-0.flac",
        "bob/._x.wav",
    ):
        write_audio(tmp_path / name, noise(0.1))
    assert dict(read_corpus(tmp_path).utterances.select("utterance", "speaker").rows()) == {
        "ann/sa1": "ann",
        "bob/sa1": "bob",
        "v1.2": "bob",
        "19-198-0": "19",
    }


@pytest.mark.parametrize(
    ("tiers", "cause"),
    [
        ({"words": [(0.5, 1.5, "late")]}, 'tier "words": "late" at 0.500 s runs past the end'),
        ({"words": [(0.1, 0.5, "a"), (0.4, 0.6, "b")]}, '"b" at 0.400 s overlaps'),
        ({"words": [(0.5, 0.4, "a")]}, "ends before it starts"),
        ({"notes": [(0.1, 0.5, "a")]}, 'no word or phone tier. Its interval tiers are "notes"'),
    ],
)
def test_a_bad_textgrid_is_named_and_the_rest_is_read(tmp_path, tiers, cause):
    write_aligned(tmp_path / "bad.wav", 1, tiers)
    write_aligned(tmp_path / "good.wav", 1, align(["a:AH0"]))
    corpus = read_corpus(tmp_path)
    assert corpus.utterances["utterance"].to_list() == ["good"]
    assert cause in corpus.failures[0].cause


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", "audio,speaker,start,end,age,town\na.wav,007,0.5,1.5,31.5,Köln\na.wav,08,,,,\n"),
        (
            "t.tsv",
            "Audio\tSpeaker\tStart\tEnd\tage\ttown\r\na.wav\t007\t0.5\t1.5\t31.5\tKöln\r\na.wav\t08\r\n",
        ),
        (
            "t.csv",
            "\ufeffaudio;speaker;start;end;age;town\na.wav;007;0,5;1,5;31,5;Köln\n;;\na.wav;08;;;NA;\n",
        ),
    ],
)
def test_a_table_keeps_its_rows_and_columns(tmp_path, name, text):
    write_audio(tmp_path / "a.wav", noise(2))
    (tmp_path / name).write_text(text)
    expected = [
        ("a_007_0000500", "a", "007", 0.5, 1.5, 31.5, "Köln", True),
        ("a", "a", "08", 0, 2, None, None, True),
    ]
    assert read_corpus(tmp_path / name).utterances.drop("sample_rate").rows() == expected
    open_sheet(tmp_path / name).table().write_parquet(tmp_path / "t.parquet")
    assert read_corpus(tmp_path / "t.parquet").utterances.drop("sample_rate").rows() == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("clip\na.wav", "no column audio"),
        ("audio\na.wav\na.wav", "same utterance more than once: a"),
        ("audio,speaker\na.wav,", '"speaker" is empty in data row 1'),
        ("audio,tmin\na.wav,0:61", '"tmin" is "0:61" in data row 1'),
        ("audio,end\na.wav,1,5", "line 2: 3 cells under 2"),
        ("audio,end\na.wav,1500", "runs past the end of a.wav"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(tmp_path, text, cause):
    write_audio(tmp_path / "a.wav", noise(2))
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_corpus(tmp_path / "t.csv")


def test_metadata_names_speakers_and_adds_columns(tmp_path):
    for name in "ab":
        write_audio(tmp_path / f"{name}.wav", noise(0.1))
    corpus = read_corpus(tmp_path)
    sheet = pl.DataFrame(
        {"recording": ["b", "a", "z"], "speaker": ["y", "x", "q"], "age": [9, 8, 7]}
    )
    named = apply_metadata(corpus, sheet)
    assert named.utterances.select("utterance", "speaker", "age").rows() == [
        ("a", "x", 8),
        ("b", "y", 9),
    ]
    assert "unmatched rows for 1 recording: z" in named.notes[0]
    with pytest.raises(InputError, match="no speaker for recording a"):
        apply_metadata(corpus, sheet.head(1))
    with pytest.raises(InputError, match="disagree for recording b"):
        apply_metadata(corpus, sheet.vstack(sheet.head(1).with_columns(pl.col("age") + 1)))


def test_text_in_a_csv_cannot_become_a_formula(tmp_path):
    write_csv(pl.DataFrame({"=name": ["=1+1", "@x", "plain"], "value": [-1, 2, 3]}), tmp_path / "o")
    assert (tmp_path / "o").read_text() == "'=name,value\n'=1+1,-1\n'@x,2\nplain,3\n"
