"""Where each utterance goes in the output: which TextGrid, and which speaker's tiers."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import polars as pl

from embstore.ingest.corpora.corpus import Corpus


def build_index(corpus: Corpus, out: Path, aligner: str, *, by_channel: bool) -> pl.DataFrame:
    """The corpus's utterances, with the columns that `corpora.aligned` reads them back by."""
    audio = corpus.audio
    relative = cache(partial(_relative, out=out))
    sounds = map(Path, audio["path"].unique())
    paths = {str(path): (relative(path.parent) / path.name).as_posix() for path in sounds}
    channels = audio["channel"] if by_channel else [None] * audio.height
    files = list(zip(corpus.utterances["recording"], channels, strict=True))
    names = _file_names(files)
    index = corpus.utterances.with_columns(
        aligner=pl.lit(aligner),
        _audio=audio["path"].replace_strict(paths),
        _channel=audio["channel"],
        _speaker_from_folder=audio["speaker_from_folder"],
        _textgrid=pl.Series([names[file] for file in files]),
    )
    return index.with_columns(_tier=_tiers(index))


def _relative(folder: Path, out: Path) -> Path:
    """So that the corpus and its alignment can move together."""
    real = folder.resolve()
    with suppress(ValueError):  # On another drive there is no relative path.
        real = Path(os.path.relpath(real, out.resolve()))
    return real


def _file_names(files: list[tuple[str, int | None]]) -> dict[tuple[str, int | None], str]:
    """A manifest may call a recording anything, and its TextGrid must still stay in the folder."""
    names, taken = {}, set()
    for recording, channel in dict.fromkeys(files):
        steps = (re.sub(r'^[.~ ]|[<>:"\\|?*\x00-\x1f]', "_", step) for step in recording.split("/"))
        name = "/".join(step or "_" for step in steps)
        name += "" if channel is None else f"_channel{channel + 1}"
        while name.casefold() in taken:
            name += "_"
        taken.add(name.casefold())
        names[recording, channel] = f"{name}.TextGrid"
    return names


def _tiers(index: pl.DataFrame) -> pl.Series:
    """Each speaker's name, and "Ann (2)" for utterances that overlap Ann's own."""
    tiers = [""] * index.height
    reached: dict[tuple[str, str], float] = defaultdict(float)
    rows = (
        index.select("_textgrid", "speaker", "start", "end").with_row_index().sort("start", "index")
    )
    for row, file, speaker, start, end in rows.iter_rows():
        tier = name = " ".join(speaker.split()) or "speaker"
        number = 1
        while reached[file, tier] > start:
            number += 1
            tier = f"{name} ({number})"
        tiers[row], reached[file, tier] = tier, end
    return pl.Series(tiers)
