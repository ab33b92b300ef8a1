"""Utterances from the rows of a sheet that names their audio, for every format that has one."""

import os
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import polars as pl

from embstore.ingest.corpora.alignment import OVERRUN_SECONDS, Recording
from embstore.ingest.corpora.corpus import AUDIO, Corpus, Failure, open_recording, own_channel
from embstore.ingest.corpora.naming import folder_speaker, recording_names
from embstore.ingest.corpora.tree import Tree
from embstore.ingest.paths import absolute, as_on_disk
from embstore.inputs.cells import MISSING
from embstore.inputs.names import AUDIO_SUFFIXES
from embstore.inputs.sheets import Sheet, peek_headers, require_unique
from embstore.inputs.times import time_headers, with_span
from embstore.schemas.errors import InputError, counted, listing
from embstore.schemas.tables import UTTERANCES

PHONE_SECONDS = 0.25
"""Rows that are shorter on the median are tokens."""

_NAMES = ("audio", "utterance", "recording", "speaker")
_CHANNELS = {"a": 0, "b": 1, "l": 0, "r": 1, "left": 0, "right": 1} | {
    str(number + 1): number for number in range(64)
}


def with_coverage(corpus: Corpus, tree: Tree, place: str) -> Corpus:
    """Say which tables stood for a folder, and what they leave out of it."""
    if tree.root.is_file():
        return corpus
    notes = [f"The utterances are the rows of {place}."]
    listed = {*corpus.audio["path"], *(str(each.audio) for each in corpus.failures)}
    if others := [tree.item(path) for path in tree.sounds if str(path) not in listed]:
        notes.append(f"That leaves out {counted(len(others), 'audio file')}: {listing(others)}.")
    return replace(corpus, notes=notes + corpus.notes)


def read_rows(written: Sheet, root: Path, tree: Tree, folder: Path) -> Corpus:
    """The sheet's paths start from `folder`, which is absolute."""
    place, written = written.place, _with_audio(written)
    timed = with_span(written)
    written.require_filled(*_NAMES)
    written.refuse_corrections()
    _require_whole_spans(written, timed)
    sheet = timed.table([*_NAMES, "text", "channel"])

    located = {cell: _locate(cell, tree, folder) for cell in sheet["audio"].unique().sort()}
    files = [located[cell] for cell in sheet["audio"]]
    rows = _identify(sheet, files, place)
    require_unique(rows, "utterance", place)

    opened = cache(open_recording)
    ends: list[float | None] = []
    places, failures, recordings = [], [], {}
    spans = rows.select("utterance", pl.col("start").fill_null(0.0), "end").iter_rows()
    for (name, start, end), file, channel in zip(
        spans, files, _channels(sheet, place), strict=True
    ):
        try:
            recording = recordings[str(file)] = opened("", file)
            channel = own_channel(recording, channel)
            ends.append(_checked_end(recording, start, end))
            places.append((str(file), channel, "speaker" not in sheet))
        except InputError as error:
            ends.append(None)
            failures.append(Failure(name, str(error), file))
    own = [name for name in rows.columns if name not in (*UTTERANCES, "audio")]
    utterances = (
        rows.with_columns(pl.col("start").fill_null(0.0), end=pl.Series(ends, dtype=pl.Float64))
        .select(*UTTERANCES.names(), *own)
        .drop_nulls("end")
    )
    audio = pl.DataFrame(places, AUDIO, orient="row")
    return Corpus(root, utterances, audio, failures=failures, recordings=recordings)


def _with_audio(sheet: Sheet) -> Sheet:
    if header := sheet.header("audio"):
        dtype = sheet.cells[header].dtype
        if dtype.is_nested() or dtype == pl.Binary:
            raise InputError(
                f'{sheet.place} has its sound inside it, in "{header}", and audio inside a table '
                "is not read. Save each row's sound as a file, and put the paths in that column."
            )
        return sheet
    if header := sheet.header("recording"):
        suffixes = sheet.column(header, as_text=True).str.extract(r"\.\w+$", 0).str.to_lowercase()
        if suffixes.is_in(AUDIO_SUFFIXES).all(ignore_nulls=False):
            return sheet.with_cells(sheet.cells.rename({header: "audio"}))
    raise InputError(
        f"{sheet.place} has no column audio. It has {listing(sheet.cells.columns, 30)}."
    )


def _require_whole_spans(written: Sheet, timed: Sheet) -> None:
    """A missing time must not stretch a row to the file's edge. Two blanks are the whole file."""
    edges = [name for name in ("start", "end") if name in timed.cells]
    is_timed = timed.cells.select(pl.any_horizontal(pl.col(edges).is_not_null(), False)).to_series()
    for name in edges if is_timed.any() else ():
        header = (time_headers(written, name) or time_headers(written, "duration"))[0]
        cells = written.cells[header].cast(pl.String)
        wrong = timed.cells[name].is_null() & (is_timed | cells.is_in(MISSING))
        if rows := wrong.arg_true().to_list():
            raise InputError(
                f'{written.place}: "{header}" is {cells[rows[0]] or "empty"} in data row '
                f"{listing(row + 1 for row in rows)}. Give the time, or delete the row."
            )


def _locate(cell: str, tree: Tree, folder: Path) -> Path:
    if tree.audio_root:
        return tree.locate(cell, folder)
    path = absolute(folder / cell.replace("\\", "/"))
    if cell.isascii() and path.suffix.lower() in AUDIO_SUFFIXES:
        return path
    path = as_on_disk(path)
    if os.path.lexists(path) or path.suffix.lower() in AUDIO_SUFFIXES:
        return path
    whole = (as_on_disk(Path(f"{path}{suffix}")) for suffix in AUDIO_SUFFIXES)
    found = list(filter(os.path.lexists, whole))
    return found[0] if len(found) == 1 else path


def _channels(sheet: pl.DataFrame, place: str) -> list[int | None]:
    if "channel" not in sheet:
        return [None] * sheet.height
    cells = sheet["channel"].cast(pl.String).str.to_lowercase().str.strip_suffix(".0")
    if wrong := sorted(set(cells.drop_nulls()) - _CHANNELS.keys()):
        raise InputError(
            f'{place}: "channel" has {listing(wrong)}. Count channels from 1, or write A and B, '
            "or left and right. If the column means something else, rename it."
        )
    return [_CHANNELS.get(cell) for cell in cells]


def _identify(sheet: pl.DataFrame, files: list[Path], place: str) -> pl.DataFrame:
    """Add those of the standard columns that the sheet lacks."""
    rows = sheet.with_columns(**{name: None for name in ("start", "end") if name not in sheet})
    if "recording" not in sheet:
        names = recording_names(set(files))
        rows = rows.with_columns(recording=pl.Series([names[file] for file in files]))
    if "speaker" not in sheet:
        rows = rows.with_columns(speaker=pl.Series([folder_speaker(file) for file in files]))
    rows = rows.with_columns(pl.col("start", "end").cast(pl.Float64))

    pairs = pl.DataFrame({"recording": rows["recording"], "file": map(str, files)}).unique()
    if shared := pairs.filter(pl.col("recording").is_duplicated())["recording"].unique().to_list():
        raise InputError(
            f"{place}: several audio files have the recording name {listing(sorted(shared))}. "
            "Give each file its own name in a recording column."
        )
    if "utterance" in rows:
        return rows
    milliseconds = (pl.col("start").fill_null(0) * 1000).round().cast(pl.Int64).cast(pl.String)
    whole = pl.col("start").is_null() & pl.col("end").is_null()
    speaker = [pl.col("speaker")] if "speaker" in sheet else []
    span = pl.concat_str("recording", *speaker, milliseconds.str.zfill(7), separator="_")
    return rows.with_columns(utterance=pl.when(whole).then("recording").otherwise(span))


def _checked_end(recording: Recording, start: float, end: float | None) -> float:
    end = recording.seconds if end is None else end
    span = f"{start:g} to {end:g} s"
    if start < 0 or end < start:
        raise InputError(f"{span} is not a stretch of time.")
    if start > recording.seconds or end > recording.seconds + OVERRUN_SECONDS:
        raise InputError(
            f"{span} runs past the end of {recording.path.name}, at {recording.seconds:.3f} s."
        )
    return min(end, recording.seconds)


def has_headers(path: Path, *headers: str) -> bool:
    with suppress(InputError):  # The reader of any table reports it.
        return set(headers) <= set(peek_headers(path))
    return False
