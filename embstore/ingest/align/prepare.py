"""What either aligner starts from: each utterance's words, their dictionary, and the folder."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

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
from embstore.ingest.align.layout import build_index
from embstore.ingest.align.output import Output, open_output
from embstore.ingest.align.words import transcripts, words_of
from embstore.ingest.corpora.corpus import Corpus
from embstore.schemas.errors import InputError
from embstore.schemas.grid import to_samples
from embstore.schemas.text import read_text
from embstore.store.durable import write_atomically

UNKNOWN_WORDS = "unknown_words.txt"

_ADVICE = "# Guessed pronunciations, commonest word first. Correct them here, and align again.\n"


@dataclass(frozen=True)
class Prepared:
    lines: pl.DataFrame
    """`utterance, start, end, first, stop, path, channel, textgrid, tier, words`, by TextGrid."""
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
    index = build_index(corpus, out, aligner, by_channel=by_channel)
    lines = index.select(
        *("utterance", "start", "end"),
        first=to_samples(pl.col("start")),
        stop=to_samples(pl.col("end")),
        path=corpus.audio["path"],
        channel="_channel",
        textgrid="_textgrid",
        tier="_tier",
        words=pl.Series(words, dtype=pl.List(pl.String)),
    ).sort("textgrid", "start", maintain_order=True)
    with open_output(out, index) as output:
        guessed = _guesses(unknown, out / UNKNOWN_WORDS)
        yield Prepared(lines, build_dictionary(counts, guessed | own), unknown, output)


def _guesses(unknown: list[str], path: Path) -> Dictionary:
    """The list as the user left it, with the words that it lacked added at its end."""
    entries = read_dictionary(path) if path.exists() else {}
    if new := guess([word for word in unknown if word not in entries]):
        before = read_text(path).rstrip() + "\n" if path.exists() else _ADVICE
        write_atomically(path, (before + format_dictionary(new)).encode())
    return entries | new
