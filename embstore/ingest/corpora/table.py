"""A table with an `audio` column: each row is an utterance."""

from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

import polars as pl

from embstore.ingest.corpora.alignment import OVERRUN_SECONDS, Recording
from embstore.ingest.corpora.corpus import AUDIO, Corpus, Failure, open_recording, own_channel
from embstore.ingest.corpora.naming import absolute, folder_speaker, recording_names
from embstore.ingest.corpora.reading import Reading
from embstore.ingest.corpora.tree import Tree
from embstore.inputs.sheets import (
    SHEET_SUFFIXES,
    read_sheet,
    require_columns,
    require_filled,
    require_unique,
    seconds,
)
from embstore.schemas.errors import InputError, counted, listing
from embstore.schemas.tables import UTTERANCES

_CHANNELS = {"a": 0, "b": 1, "l": 0, "r": 1, "left": 0, "right": 1} | {
    str(number + 1): number for number in range(64)
}


def manifests(tree: Tree) -> list[Path]:
    """The table that the user named, or those at the top of the folder that list audio."""
    if tree.root.is_file():
        return [tree.root] if tree.root.suffix.lower() in SHEET_SUFFIXES else []
    found = []
    for path in tree.files:
        if path.parent == tree.root and path.suffix.lower() in SHEET_SUFFIXES:
            with suppress(InputError):  # A folder may hold tables of any other kind.
                if "audio" in read_sheet(path):
                    found.append(path)
    return found


def read(tree: Tree, tables: list[Path], reading: Reading) -> Corpus:
    if len(tables) > 1:
        raise InputError(
            f"{tree.root.name} has several tables that list audio: "
            f"{listing(path.name for path in tables)}. Name one in place of the folder, or take "
            "the audio alone with --format audio."
        )
    corpus = _read_table(tables[0], tree)
    if tree.root.is_file():
        return corpus
    notes = [f"The utterances are the rows of {tables[0].name}."]
    listed = {*map(Path, corpus.audio["path"]), *(each.audio for each in corpus.failures)}
    if others := [tree.item(path) for path in tree.sounds if path not in listed]:
        notes.append(f"It leaves out {counted(len(others), 'audio file')}: {listing(others)}.")
    return replace(corpus, notes=notes)


def _read_table(path: Path, tree: Tree) -> Corpus:
    sheet = read_sheet(path)
    require_columns(sheet, ["audio"], path.name)
    for column in ("audio", "utterance", "recording", "speaker"):
        if column in sheet:
            require_filled(sheet, column, path.name)

    located = {cell: _locate(cell, tree) for cell in sheet["audio"].unique(maintain_order=True)}
    files = [located[cell] for cell in sheet["audio"]]
    rows = _identify(sheet, files, path.name)
    require_unique(rows, "utterance", path.name)

    opened = cache(open_recording)
    ends: list[float | None] = []
    sources, failures, recordings = [], [], {}
    spans = rows.select("utterance", pl.col("start").fill_null(0.0), "end").iter_rows()
    for (name, start, end), file, channel in zip(
        spans, files, _channels(sheet, path.name), strict=True
    ):
        try:
            recording = recordings[str(file)] = opened("", file)
            source = (str(file), own_channel(recording, channel), "speaker" not in sheet)
            ends.append(_checked_end(recording, start, end))
            sources.append(source)
        except InputError as error:
            ends.append(None)
            failures.append(Failure(name, str(error), file))
    own = [name for name in rows.columns if name not in (*UTTERANCES, "audio")]
    utterances = (
        rows.with_columns(pl.col("start").fill_null(0.0), end=pl.Series(ends, dtype=pl.Float64))
        .select(*UTTERANCES.names(), *own)
        .drop_nulls("end")
    )
    return Corpus(
        path,
        utterances,
        pl.DataFrame(sources, AUDIO, orient="row"),
        failures=failures,
        recordings=recordings,
    )


def _locate(cell: str, tree: Tree) -> Path:
    if tree.audio_root:
        return tree.locate(cell, tree.folder)
    return absolute(tree.folder / cell.replace("\\", "/"))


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
    names = recording_names(set(files))
    defaults = {
        "recording": pl.Series([names[file] for file in files]),
        "speaker": pl.Series([folder_speaker(file) for file in files]),
        "start": None,
        "end": None,
    }
    rows = sheet.with_columns(**{name: defaults[name] for name in defaults if name not in sheet})
    rows = rows.with_columns(seconds(rows["start"], place), seconds(rows["end"], place))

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
