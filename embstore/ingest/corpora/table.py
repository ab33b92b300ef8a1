"""A table with an `audio` column: each row is an utterance."""

from pathlib import Path

import polars as pl

from embstore.ingest import audio
from embstore.ingest.corpora.corpus import AUDIO, OVERRUN_SECONDS, Corpus, Failure
from embstore.ingest.corpora.naming import absolute, folder_speaker, recording_names
from embstore.schemas.errors import InputError, listing
from embstore.schemas.sheets import (
    read_sheet,
    require_columns,
    require_filled,
    require_unique,
    seconds,
)
from embstore.schemas.tables import UTTERANCES


def read_table(path: Path) -> Corpus:
    sheet = read_sheet(path)
    require_columns(sheet, ["audio"], path.name)
    for column in {"audio", "utterance", "recording", "speaker"}.intersection(sheet.columns):
        require_filled(sheet, column, path.name)

    folder = absolute(path).parent
    located = {cell: absolute(folder / cell.replace("\\", "/")) for cell in sheet["audio"].unique()}
    files = [located[cell] for cell in sheet["audio"]]
    rows = _identify(sheet, files, path.name)
    require_unique(rows, "utterance", path.name)

    durations, unreadable = {}, {}
    for file in set(files):
        try:
            durations[file] = audio.duration(file)
        except InputError as error:
            unreadable[file] = str(error)
    duration = pl.Series([durations.get(file) for file in files], dtype=pl.Float64)
    start, end = rows["start"].fill_null(0.0), rows["end"].fill_null(duration)
    faults = [
        unreadable.get(file) or _fault(file, *times)
        for file, *times in zip(files, start, end, duration, strict=True)
    ]
    usable = pl.Series([fault is None for fault in faults])
    sources = pl.DataFrame(
        [(str(file), None, "speaker" not in sheet.columns) for file in files], AUDIO, orient="row"
    )
    utterances = rows.with_columns(start=start, end=pl.min_horizontal(end, duration)).select(
        *UTTERANCES.names(), *(name for name in rows.columns if name not in (*UTTERANCES, "audio"))
    )
    failures = [
        Failure(name, fault, file)
        for name, fault, file in zip(rows["utterance"], faults, files, strict=True)
        if fault
    ]
    return Corpus(
        absolute(path), utterances.filter(usable), sources.filter(usable), failures=failures
    )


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


def _fault(file: Path, start: float, end: float, duration: float) -> str | None:
    span = f"{start:g} to {end:g} s"
    if start < 0 or end < start:
        return f"{span} is not a stretch of time."
    if start > duration or end > duration + OVERRUN_SECONDS:
        return f"{span} runs past the end of {file.name}, at {duration:.3f} s."
    return None
