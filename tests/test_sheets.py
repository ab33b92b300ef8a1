"""Tables and text files as people save them."""

import csv
import io
from datetime import time, timedelta
from pathlib import Path

import openpyxl
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from embstore import InputError
from embstore.inputs.metadata import as_stored
from embstore.inputs.sheets import read_sheet, write_csv
from embstore.inputs.text import assumed_encoding, composed, read_text
from embstore.inputs.tokens import read_tokens
from tests.support.formats import write

HEADER = ["Speaker", "start", "code", "score", "town"]
ROWS = [["007", 0.5, "01", 1.25, "Köln, Süd"], ["NAb", 1234.5678, "10", None, 'a "b"; c']]
CLEAN = {
    "speaker": ["007", "NAb"],
    "start": [0.5, 1234.5678],
    "code": ["01", "10"],
    "score": [1.25, None],
    "town": ["Köln, Süd", 'a "b"; c'],
}
TOPS = {
    "plain": [],
    "title": [["Speakers, spring 2019"], []],
    "padded title": [["Speakers", *[None] * 4], [None] * 5],
    "title that is a column's name": [["Speaker", *[None] * 4]],
}


@pytest.mark.parametrize("top", TOPS)
@pytest.mark.parametrize(
    ("separator", "point", "encoding", "newline"),
    [
        (",", ".", "utf-8", "\n"),
        (",", ",", "utf-8-sig", "\r\n"),
        (";", ",", "cp1252", "\r\n"),
        ("\t", ",", "utf-16", "\r\n"),
        ("|", ".", "latin-1", "\r"),
    ],
)
def test_a_saved_table_reads_as_a_clean_one(top, separator, point, encoding, newline):
    rows = [[str(c).replace(".", point) if isinstance(c, float) else c for c in r] for r in ROWS]
    writer = csv.writer(text := io.StringIO(), delimiter=separator, lineterminator=newline)
    writer.writerows([*TOPS[top], HEADER, rows[0], [None] * 5, rows[1], []])
    with assumed_encoding(None if encoding.startswith("utf") else encoding):
        table = read_sheet(write(Path("t.csv"), text.getvalue(), encoding))
    assert table.to_dict(as_series=False) == CLEAN


@pytest.mark.parametrize("top", TOPS)
def test_a_workbook_reads_as_a_clean_table(top):
    book = openpyxl.Workbook()
    for row in [*TOPS[top], HEADER, ROWS[0], [], ROWS[1]]:
        book.active.append(row)
    book.save("t.xlsx")
    assert read_sheet(Path("t.xlsx")).to_dict(as_series=False) == CLEAN


def test_a_workbooks_numbers_are_identifiers_and_times_in_full():
    book = openpyxl.Workbook()
    for row in [["speaker", "start"], [103, 3599.1234375], [20190412001, 0.0000625]]:
        book.active.append(row)
    book.save("t.xlsx")
    assert read_sheet(Path("t.xlsx")).rows() == [("103", 3599.1234375), ("20190412001", 0.0000625)]


def test_excels_separator_line_is_no_header():
    assert read_sheet(write(Path("t.csv"), "sep=;\nspeaker;age\nann;3\n")).rows() == [("ann", 3)]


def test_a_comma_that_may_mark_thousands_is_not_guessed_at():
    table = read_sheet(write(Path("t.tsv"), "speaker\twords\nann\t1,234\n"))
    assert table["words"].to_list() == ["1,234"]


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet", "t.xls"])
def test_a_file_of_another_kind_is_named(name):
    Path(name).write_bytes(b"\xd0\xcf\x11\xe0\0\0")
    with pytest.raises(InputError, match=name):
        read_sheet(Path(name))


CELLS = [
    "speaker",
    "start",
    "a",
    "1",
    "007",
    "1,5",
    "1.5",
    "1e999",
    "NA",
    "true",
    "^a.*$",
    "*",
    "٣",
]


@given(st.lists(st.sampled_from([*CELLS, *',,;\t|\n\n\r" \ufeff']), max_size=30).map("".join))
def test_any_text_gives_a_table_or_our_own_error(tmp_path_factory, text):
    try:
        table = read_sheet(write(tmp_path_factory.getbasetemp() / "any.csv", text))
    except InputError as error:
        assert "any.csv" in str(error)
    else:
        assert table.height and table.width


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff")),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_unicode_is_never_taken_for_another_encoding(tmp_path_factory, text, encoding):
    path = write(tmp_path_factory.getbasetemp() / "any.txt", text, encoding)
    assert read_text(path) == composed(text)


def test_utf_16_without_its_mark_is_refused():
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read_text(write(Path("t.txt"), "test", "utf-16-le"))


@pytest.mark.parametrize(
    ("text", "encoding"), [("łąka", "cp1250"), ("José", "mac-roman"), ("音声", "shift-jis")]
)
def test_another_encoding_must_be_named(text, encoding):
    path = write(Path("t.txt"), f"one\r\ntwo\r\n{text}", encoding)
    with pytest.raises(InputError, match=r"t.txt, line 3: .* --encoding"):
        read_text(path)
    with assumed_encoding(encoding):
        assert read_text(path).endswith(text)
        assert read_text(write(Path("marked.txt"), "ʃ ə ŋ", "utf-16")) == "ʃ ə ŋ"


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("tap NA nan", ["tap", None, "nan"]),
        ("--undefined-- 337.5 nan", [None, 337.5, None]),
        ("1.1 1.10 1.2", ["1.1", "1.10", "1.2"]),
        ('"1,337.5" 420 "12,000"', [1337.5, 420, 12_000]),
        ('"1.337,5" 420 "1\u00a0200,25"', [1337.5, 420, 1200.25]),
        ('"1,337" 2.125', ["1,337", "2.125"]),
        ("2 2.0 2.50", [2, 2, 2.5]),
        ("0.5 0.50 0.05", [0.5, 0.5, 0.05]),
    ],
)
def test_cells_are_missing_numbers_or_text(cells, values):
    rows = "".join(f"ann,{cell}\n" for cell in cells.split(" "))
    assert read_sheet(write(Path("t.csv"), f"speaker,v\n{rows}"))["v"].to_list() == values


@given(st.lists(st.sampled_from([*"@=+-'\",a", "NA", "a\nb"]), min_size=1, max_size=4).map("".join))
def test_what_is_written_is_read_back(tmp_path_factory, text):
    table = pl.DataFrame({"speaker": [text, "ann"], f"={text}": ["x", text]})
    write_csv(table, path := tmp_path_factory.getbasetemp() / "written.csv")
    assert read_sheet(path).to_dicts() == table.to_dicts()


def test_a_list_is_written_as_json():
    write_csv(pl.DataFrame({"speaker": "ann", "said": [["é", "b"]]}), Path("t.csv"))
    assert read_sheet(Path("t.csv"))["said"].to_list() == ['["é", "b"]']


def test_a_workbooks_clock_times_are_seconds():
    book = openpyxl.Workbook()
    for row in [["file", "start", "end"], ["a", time(0, 1, 2, 500_000), timedelta(seconds=63)]]:
        book.active.append(row)
    book.save("t.xlsx")
    assert read_tokens(Path("t.xlsx")).rows() == [("a", 62.5, 63)]


def test_rows_on_a_second_worksheet_are_not_passed_over():
    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet("day 2")):
        sheet.append(HEADER)
        sheet.append(ROWS[0])
    book.save("t.xlsx")
    with pytest.raises(InputError, match='"day 2" has the columns of the first'):
        read_sheet(Path("t.xlsx"))


def test_a_workbook_is_read_past_its_cover_in_one_unicode_form():
    book = openpyxl.Workbook()
    book.active.append(["Coded in spring"])
    for row in [["speaker"], ["Zoe\u0308\u00a0B"]]:
        (book["data"] if "data" in book else book.create_sheet("data")).append(row)
    book.save("t.xlsx")
    assert read_sheet(Path("t.xlsx")).rows() == [("Zo\u00eb B",)]


def test_times_in_metadata_are_not_passed_over():
    with pytest.raises(InputError, match='"tmin" and "tmax" look like times'):
        read_sheet(write(Path("t.csv"), "file,tmin,tmax\na.wav,1,2\n"))


@pytest.mark.parametrize("name", ["*", "^.*_start$", "^(a$"])
def test_a_header_is_never_taken_for_a_pattern(name):
    with pytest.raises(InputError, match="cannot be called"):
        read_tokens(write(Path("t.csv"), f"utterance,{name}\na,1\n"))


def test_metadata_finds_recordings_of_one_stem_by_their_paths():
    utterances = pl.DataFrame({"recording": ["ann/1", "bob/1", "solo"]})
    sheet = pl.DataFrame(
        {"audio": ["C:\\wav\\bob\\1.aac", "ann/1.wav", "wav/solo"], "n": [1, 2, 3]}
    )
    stored = as_stored(sheet, utterances)
    assert stored.select("recording", "n").rows() == [("bob/1", 1), ("ann/1", 2), ("solo", 3)]
