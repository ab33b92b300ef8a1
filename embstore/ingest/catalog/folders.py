"""Speakers from folders, where the folders can be read in only one way."""

import re
import shlex
from pathlib import Path

import polars as pl

from embstore.ingest.corpora.corpus import Corpus
from embstore.ingest.corpora.naming import folder_speaker, is_laid_out_by_speaker
from embstore.ingest.paths import below
from embstore.inputs.text import composed
from embstore.schemas.errors import InputError, counted, listing

_OCCASION = re.compile(r"(session|sess?|day|visit|take|block)[ _-]?\d+", re.IGNORECASE)


def speakers_from_folders(corpus: Corpus, top: Path) -> Corpus:
    """Each level of folders that divides the files in a way of its own is one reading."""
    unnamed = corpus.unnamed
    folders = corpus.audio["path"].str.replace("/[^/]*$", "")
    examples = dict(zip(folders.filter(unnamed), corpus.audio["path"].filter(unnamed), strict=True))
    if all(is_laid_out_by_speaker(Path(path)) for path in examples.values()):
        return corpus
    chains = [[top.name, *composed(below(path, top)).split("/")[:-1]] for path in examples.values()]
    levels = [
        [chain[min(level, len(chain) - 1)] for chain in chains]
        for level in range(max(map(len, chains)))
    ]
    readings: dict[tuple[int, ...], int] = {}
    for level, names in enumerate(levels):
        numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
        if len(numbers) > 1:
            readings.setdefault(tuple(numbers[name] for name in names), level)
    if len(readings) > 1:
        raise _unclear(top, {level: levels[level] for level in readings.values()}, chains)
    if not readings:
        return corpus

    [level] = readings.values()
    nearest = [folder_speaker(Path(path)) for path in examples.values()]
    if all(map(_OCCASION.fullmatch, levels[level])):
        names = levels[level - 1]
    elif _divide_alike(nearest, levels[level]) and not any(map(_OCCASION.fullmatch, nearest)):
        return corpus
    else:
        names = levels[level]
    found = folders.replace_strict(list(examples), names, default=None, return_dtype=pl.String)
    return corpus.with_speakers(found, unnamed)


def _divide_alike(one: list[str], other: list[str]) -> bool:
    return len(set(one)) == len(set(other)) == len(set(zip(one, other, strict=True)))


def _unclear(top: Path, readings: dict[int, list[str]], chains: list[list[str]]) -> InputError:
    lines = []
    for level, names in readings.items():
        is_everywhere = level == 1 or level < min(map(len, chains))
        above = "[^/]+/" * (level - 1) if is_everywhere else f"(?:[^/]+/){{0,{level - 1}}}"
        distinct = sorted(set(names))
        lines.append(
            f"\n  --speaker {shlex.quote(f'^{above}([^/]+)/')} gives "
            f"{counted(len(distinct), 'speaker')}: {listing(distinct, 3)}"
        )
    return InputError(
        f"Nothing says who speaks in {top.name}, and its folders can be read in {len(lines)} "
        f"ways. Folds depend on it, so choose one, or name the speakers with --metadata:"
        + "".join(lines)
    )
