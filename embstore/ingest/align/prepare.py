"""What either aligner starts from: each utterance's words, their dictionary, and the folder."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from math import inf
from pathlib import Path
from typing import NamedTuple

import polars as pl

from embstore.ingest.align.dictionary import (
    Dictionary,
    build_dictionary,
    format_dictionary,
    guess,
    listed,
    read_dictionary,
    unknown_words,
)
from embstore.ingest.align.output import Output, open_output
from embstore.ingest.align.places import build_index
from embstore.ingest.align.spelling import transcripts, words_of
from embstore.ingest.corpora.corpus import Corpus
from embstore.inputs.text import read_text
from embstore.schemas.errors import InputError
from embstore.schemas.grid import to_samples
from embstore.store.write.durable import write_atomically

UNKNOWN_WORDS = "unknown_words.txt"

_ADVICE = "# Guessed pronunciations, commonest word first. Correct them here, and align again.\n"


class Line(NamedTuple):
    """An utterance, with its bounds in seconds and in samples."""

    utterance: str
    start: float
    end: float
    first: int
    stop: int
    path: str
    channel: int | None
    tier: str
    words: list[str]


@dataclass(frozen=True)
class Prepared:
    files: dict[str, list[Line]]
    """Each TextGrid's lines, in order of time."""
    dictionary: Dictionary
    unknown: list[str]
    output: Output


@contextmanager
def prepare(
    corpus: Corpus, out: Path, aligner: str, dictionary: Path | None, *, by_channel: bool = False
) -> Iterator[Prepared]:
    if out.resolve() == corpus.root.resolve():
        raise InputError(f"{out} is the corpus itself. Give a new folder as --out.")
    own = read_dictionary(dictionary) if dictionary else {}
    is_known = cache(lambda word: word in own or bool(listed(word)))
    words = [words_of(text, is_known) for text in transcripts(corpus)]
    counts = Counter(word for each in words for word in each)
    unknown = unknown_words(counts, own)
    index = build_index(_as_far_as_praat(corpus), out, aligner, by_channel=by_channel)
    rows = index.select(
        *("_textgrid", "utterance", "start", "end"),
        first=to_samples(pl.col("start")),
        stop=to_samples(pl.col("end")),
        path=corpus.audio["path"],
        channel="_channel",
        tier="_tier",
    )
    files = defaultdict(list)
    for (name, *cells), said in zip(rows.iter_rows(), words, strict=True):
        files[name].append(Line._make([*cells, said]))
    for lines in files.values():
        lines.sort(key=lambda line: line.start)
    with open_output(out, index) as output:
        guessed = _guesses(unknown, out / UNKNOWN_WORDS)
        yield Prepared(dict(files), build_dictionary(counts, guessed | own), unknown, output)


def _as_far_as_praat(corpus: Corpus) -> Corpus:
    """Praat may not read an MP3's last frame, and a TextGrid must end where its sound does."""
    ends = {path: each.mp3.praat_end for path, each in corpus.recordings.items() if each.mp3}
    limit = corpus.by_path(ends, pl.Float64).fill_null(inf)
    return corpus.with_columns(pl.col("start", "end").clip(upper_bound=limit))


def by_tier(lines: list[Line]) -> dict[str, list[Line]]:
    """Those of the lines that a TextGrid can hold, since it has no interval without length."""
    tiers: dict[str, list[Line]] = {line.tier: [] for line in lines}
    for line in lines:
        if line.end > line.start:
            tiers[line.tier].append(line)
    return tiers


def _guesses(unknown: list[str], path: Path) -> Dictionary:
    """The list as the user left it, with the words that it lacked added at its end."""
    entries = read_dictionary(path, "utf-8") if path.exists() else {}
    if new := guess([word for word in unknown if word not in entries]):
        before = read_text(path, "utf-8").rstrip() + "\n" if path.exists() else _ADVICE
        write_atomically(path, (before + format_dictionary(new)).encode())
    return entries | new
