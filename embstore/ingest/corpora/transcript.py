"""A .lab or .txt file with the words of its whole recording, and no times."""

import re
from collections.abc import Mapping
from pathlib import Path

from embstore.ingest.corpora.alignment import Recording, Utterance
from embstore.ingest.corpora.reading import Reading
from embstore.inputs.text import read_text
from embstore.schemas.errors import InputError

SUFFIXES = (".lab", ".txt")

_TIMED_LINE = re.compile(r"\s*\d[\d.]*\s+\d[\d.]*\s+[^\d\s]")


def claims(files: Mapping[str, Path]) -> bool:
    return any(suffix in files for suffix in SUFFIXES)


def read(recording: Recording, files: Mapping[str, Path], reading: Reading) -> list[Utterance]:
    path = files.get(".lab") or files[".txt"]
    text = read_text(path)
    if _TIMED_LINE.match(text):
        raise InputError(
            f"{path.name} starts with times, so it is not a plain transcript. Give its rows as a "
            "table (audio, start, end, text), or take the audio alone with --format audio."
        )
    columns: dict[str, object] = {"text": " ".join(text.split())}
    return [Utterance(recording.name, None, 0.0, recording.seconds, columns=columns)]
